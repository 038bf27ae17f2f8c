// Keyboard shortcuts. No single key decides anything: it only leads to the button that does.
"use strict";

let prefix = "";

function moveAmongRows(step) {
  const links = [...document.querySelectorAll(".row:not(.gone) .open, .row:focus-within .open")];
  const at = links.findIndex((link) => link.closest(".row").contains(document.activeElement));
  links[Math.max(0, Math.min(at + step, links.length - 1))]?.focus();
}

function follow(target) {
  if (target.matches("[data-focus-only]")) return target.focus();
  target.click();
  if (target.matches("summary") && target.parentElement.open) {
    target.parentElement.querySelector("textarea, select, input:not([type=hidden])")?.focus();
  }
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "Escape") {
    const open = target.closest("details:is(.choice, .account, .filters)[open]");
    open?.removeAttribute("open");
    open ? open.querySelector("summary").focus() : target.blur();
    return;
  }
  if (target.matches("textarea, select, input:not([type=checkbox], [type=radio])")) return;
  if (document.querySelector("dialog[open]")) return;
  const keys = prefix + key;
  prefix = keys === "g" ? "g " : "";
  const bound = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === keys);
  if (bound) follow(bound);
  else if (keys === "j" || keys === "k") moveAmongRows(keys === "j" ? 1 : -1);
  else if (keys === "x") target.closest(".row")?.querySelector("input")?.click();
  else if (keys === "?") document.getElementById("shortcuts")?.showModal();
  else return;
  event.preventDefault();
});
