// Keeps an action that the viewer has taken while they work on it, and gives it back as they leave.
"use strict";

(() => {
  const RENEW_MS = 60000;
  const mine = () => document.querySelector("form[data-mine]");
  const fields = (form) => new URLSearchParams(new FormData(form));
  let touched = false;
  let staying = false;
  let retaking;

  function keep(form) {
    if (form) fetch(form.dataset.mine, { method: "POST", body: fields(form), redirect: "manual" }).catch(() => {});
  }

  for (const type of ["pointermove", "pointerdown", "keydown", "scroll"]) {
    addEventListener(type, () => (touched = true), { passive: true });
  }
  setInterval(() => {
    if (touched) keep(mine());
    touched = false;
  }, RENEW_MS);

  // The action's own forms lead back to it.
  addEventListener("submit", ({ target, defaultPrevented }) => {
    staying = !defaultPrevented && target.getAttribute("action")?.startsWith("/actions/");
    clearTimeout(retaking);
  });
  addEventListener("pagehide", () => {
    const form = mine();
    if (form && !staying) navigator.sendBeacon(form.getAttribute("action"), fields(form));
  });
  // On a reload, the old page gives the action back just after the new one was made.
  addEventListener("pageshow", () => {
    const form = mine();
    staying = false;
    retaking = setTimeout(() => keep(form), 1000);
  });
})();
