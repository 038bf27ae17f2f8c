// Line numbers for the policy editor, and a draft that outlasts Back, Reload and a new sign-in.
"use strict";

(() => {
  const text = document.getElementById("text");
  const gutter = text.previousElementSibling;
  let sent = false;

  function number() {
    gutter.textContent = text.value.split("\n").map((_, index) => index + 1).join("\n");
    gutter.scrollTop = text.scrollTop;
  }

  // It is kept in this tab alone, with the version that it was made from and the place in it.
  const name = `${document.body.dataset.person} policy ${location.search}`;
  const fields = ["text", "base_version", "reason"].flatMap((name) => text.form.elements[name] ?? []);
  const kept = JSON.parse(sessionStorage.getItem(name) ?? "{}");

  function keep() {
    const values = Object.fromEntries(fields.map((each) => [each.name, each.value]));
    sessionStorage.setItem(name, JSON.stringify({ ...values, top: text.scrollTop, caret: text.selectionStart }));
  }

  const answersForm = Boolean(document.documentElement.dataset.answersFormOf);
  if (!answersForm && (kept.text ?? text.value) !== text.value) {
    for (const field of fields) field.value = kept[field.name] ?? field.value;
    document.querySelector("[data-restored]").hidden = false;
  }
  text.setSelectionRange(kept.caret ?? 0, kept.caret ?? 0);
  text.scrollTop = kept.top ?? 0;
  if (answersForm) keep();

  document.querySelector("[data-restored] button").addEventListener("click", () => {
    sessionStorage.removeItem(name);
    sent = true;
    location.assign(location.pathname + location.search);
  });
  text.form.addEventListener("input", keep);
  text.form.addEventListener("submit", ({ submitter }) => {
    keep();
    // drafts.js forgets it if the next page says that it was recorded.
    if (submitter?.value === "propose") sessionStorage.setItem("sent", name);
  });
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
