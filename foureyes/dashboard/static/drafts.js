// Keeps a comment or an edit that was not sent, through Back, a reload or a new sign-in.
// It is kept in this tab alone, under the person and the action, so it can move to no other.
"use strict";

const untouched = (field) => field.dataset.untouched ?? field.defaultValue;
const isTyped = (field) => field.value !== untouched(field);

(() => {
  const { person } = document.body.dataset;
  const holder = document.querySelector("[data-draft-of]");
  const fields = (within) => [...(within?.querySelectorAll("[data-draft]") ?? [])];
  const edit = () => document.querySelector("[data-edit]");
  const name = `${person} ${holder?.dataset.draftOf}`;
  const kept = (under = name) => JSON.parse(sessionStorage.getItem(under) ?? "{}");

  function keep() {
    const draft = kept();
    for (const field of fields(holder)) draft[field.dataset.draft] = isTyped(field) ? field.value : undefined;
    sessionStorage.setItem(name, JSON.stringify(draft));
  }

  function restore() {
    const draft = kept();
    for (const field of fields(holder)) field.value = draft[field.dataset.draft] ?? field.value;
    const begun = fields(holder).filter(isTyped).map((field) => field.closest(".choice"));
    if (!holder?.querySelector(".choice[open]")) begun.findLast(Boolean)?.setAttribute("open", "");
  }

  if (location.hash === "#recorded") sessionStorage.removeItem(sessionStorage.getItem("sent"));
  sessionStorage.removeItem("sent");
  restore();
  document.addEventListener("forms-replaced", restore);
  holder?.addEventListener("input", keep);
  document.addEventListener("submit", ({ target }) => {
    if (target.matches("[action='/logout']")) sessionStorage.clear();
    else if (holder?.contains(target)) sessionStorage.setItem("sent", name);
  });

  // Someone who has typed a smaller amount must not find the button that approves the old one.
  addEventListener("pageshow", () => {
    const warnings = [...document.querySelectorAll("[data-unsent-edit]")];
    for (const warning of warnings) {
      const typed = Object.keys(kept(`${person} ${warning.dataset.unsentEdit}`));
      warning.hidden = !typed.some((key) => key.startsWith("field."));
    }
    const first = warnings.find((warning) => !warning.hidden);
    if (warnings.length) holder.querySelector("button.good").disabled = Boolean(first);
    first?.scrollIntoView({ block: "center" });
  });
  holder?.addEventListener("toggle", ({ target }) => {
    if (!holder.querySelector(".choice[open]") && fields(edit()).some(isTyped)) edit().open = true;
    if (target !== edit() || !target.open) return;
    const [comment, ofEdit] = ["approve", "edit"].map((each) => holder.querySelector(`[data-draft=${each}]`));
    ofEdit.value ||= comment.value;
    keep();
  }, true);
  holder?.addEventListener("click", ({ target }) => {
    if (!target.closest("[data-discard]")) return;
    for (const field of fields(edit())) field.value = untouched(field);
    keep();
    edit().open = false;
    edit().querySelector("summary").focus();
  });
})();
