// Line numbers for the policy editor, and a draft that outlasts Back and Reload.
"use strict";

(() => {
  const text = document.getElementById("text");
  const gutter = text.previousElementSibling;
  let sent = false;

  function number() {
    gutter.textContent = text.value.split("\n").map((_, index) => index + 1).join("\n");
    gutter.scrollTop = text.scrollTop;
  }

  // The draft goes with this place in the history, and with the version that it was made from.
  const fields = ["text", "base_version", "reason"].flatMap((name) => text.form.elements[name] ?? []);
  const keep = () => history.replaceState(Object.fromEntries(fields.map((each) => [each.name, each.value])), "");
  if (document.documentElement.dataset.answersFormOf) keep();
  else for (const field of fields) field.value = history.state?.[field.name] ?? field.value;

  text.form.addEventListener("submit", keep);
  text.form.addEventListener("change", keep);
  text.addEventListener("input", number);
  text.addEventListener("scroll", () => (gutter.scrollTop = text.scrollTop));
  text.form.addEventListener("submit", () => (sent = true));
  addEventListener("beforeunload", (event) => {
    if (!sent && text.value !== text.defaultValue) event.preventDefault();
  });
  document.addEventListener("click", (event) => {
    const line = Number(event.target.dataset.line);
    if (!line) return;
    event.preventDefault();
    const lines = text.value.split("\n");
    const start = lines.slice(0, line - 1).reduce((total, each) => total + each.length + 1, 0);
    text.focus();
    text.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
    text.scrollTop = (line - 5) * parseFloat(getComputedStyle(text).lineHeight);
  });
  number();
})();
