// The keyboard. Text that is typed with the focus in the wrong place must decide nothing, so a
// button that records something answers to a click or to Ctrl+Enter, and to no plain key.
"use strict";

const TYPING_PAUSE_MS = 1000;
const TEXT_FIELDS = "textarea, select, input:not([type=checkbox], [type=radio])";
let prefix = "";
let typedAt = -Infinity;

// Every form that is posted records something, unless it says that it is harmless.
function records(control) {
  if (!control.form || control.closest("[data-harmless]")) return false;
  return (control.formMethod || control.form.method) === "post";
}

const isRecordingButton = (element) => element.type === "submit" && records(element);

function sayHowToConfirm(shown) {
  document.getElementById("how-to-confirm")?.classList.toggle("shown", shown);
}

function holdBackPlainKeys(event) {
  const { key, target } = event;
  const presses = isRecordingButton(target) && (key === "Enter" || key === " ");
  const sendsForm = key === "Enter" && !event.isComposing && target.matches("input, select") && records(target);
  if (!presses && !sendsForm) return;
  event.preventDefault();
  if (event.type !== "keydown") return;
  const confirms = presses && key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat;
  confirms ? target.click() : sayHowToConfirm(true);
}

function moveAmongRows(step) {
  const links = [...document.querySelectorAll(".row:not(.gone) .open, .row:focus-within .open")];
  const at = links.findIndex((link) => link.closest(".row").contains(document.activeElement));
  links[Math.max(0, Math.min(at + step, links.length - 1))]?.focus();
}

function follow(target) {
  if (target.matches("[data-focus-only]")) return target.focus();
  if (!target.matches("summary")) return target.click();
  target.parentElement.open = true;
  target.parentElement.querySelector("textarea, select, input:not([type=hidden])")?.focus();
}

function stepOut(target) {
  const open = target.closest("details:is(.choice, .account, .filters)[open]");
  if (!open) return target.blur();
  if (![...open.querySelectorAll("[data-draft]")].some(isTyped)) open.open = false;
  open.querySelector("summary").focus();
}

function shortcut(keys, target) {
  const bound = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === keys);
  if (bound) return () => follow(bound);
  return {
    g: () => (prefix = "g "),
    j: () => moveAmongRows(1),
    k: () => moveAmongRows(-1),
    x: () => target.closest(".row")?.querySelector("input")?.click(),
    "?": () => document.getElementById("shortcuts")?.showModal(),
  }[keys];
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (key === "Escape") return stepOut(target);
  if (key?.length !== 1 || target.matches(TEXT_FIELDS) || document.querySelector("dialog[open]")) return;
  if (event.repeat && key !== "j" && key !== "k") return;
  const act = shortcut(prefix + key, target);
  prefix = "";
  // A key that is no shortcut shows that this is text. So are the keys that follow it closely.
  if (event.timeStamp - typedAt < TYPING_PAUSE_MS || (!act && key !== " ")) {
    typedAt = event.timeStamp;
    if (isRecordingButton(target)) target.blur();
  } else if (act) {
    event.preventDefault();
    act();
  }
});
for (const type of ["keydown", "keypress", "keyup"]) document.addEventListener(type, holdBackPlainKeys);
document.addEventListener("focusin", ({ target }) => sayHowToConfirm(isRecordingButton(target) && target.matches(":focus-visible")));
document.addEventListener("focusout", () => sayHowToConfirm(false));
