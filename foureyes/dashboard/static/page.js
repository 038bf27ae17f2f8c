// Times in the viewer's zone, the queue's selection, and forms that are sent once.
"use strict";

const UNITS = [["day", 86400, 2], ["hour", 3600, 1], ["minute", 60, 1]];
const LOCALE = navigator.languages.find((tag) =>
  tag.startsWith(document.documentElement.lang.slice(0, 2))) ?? document.documentElement.lang;
const RELATIVE = new Intl.RelativeTimeFormat(document.documentElement.lang);
const format = (options) => new Intl.DateTimeFormat(LOCALE, { hourCycle: "h23", ...options });
const FORMATS = {
  full: format({ dateStyle: "medium", timeStyle: "short" }),
  exact: format({ dateStyle: "medium", timeStyle: "medium" }),
  clock: format({ timeStyle: "medium" }),
  day: format({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" }),
  title: format({ dateStyle: "full", timeStyle: "long" }),
};

function relative(date) {
  const seconds = (date - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size, least]) => Math.abs(seconds) >= size * least) ?? ["second", 1];
  return RELATIVE.format(Math.trunc(seconds / size), unit);
}

function showTimes() {
  for (const time of document.querySelectorAll("time[data-style]")) {
    const date = new Date(time.dateTime);
    const today = date.toDateString() === new Date().toDateString();
    const style = time.dataset.style === "clock" && !today ? "day" : time.dataset.style;
    time.textContent = FORMATS[style]?.format(date) ?? relative(date);
    time.title = FORMATS.title.format(date);
  }
}

function showSelection() {
  const boxes = [...document.querySelectorAll(".row input:enabled")];
  const chosen = boxes.filter((box) => box.checked).length;
  for (const button of document.querySelectorAll("[data-needs-selection]")) button.disabled = !chosen;
  const all = document.querySelector("[data-select-all]");
  if (all) Object.assign(all, { checked: chosen > 0, indeterminate: chosen > 0 && chosen < boxes.length });
}

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-select-all]")) {
    for (const box of document.querySelectorAll(".row input:enabled")) box.checked = target.checked;
  }
  showSelection();
});

// A double click must not send a second vote, whose refusal would hide that the first one counted.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if ((event.submitter?.formMethod || form.method) !== "post") return;
  // A key is held back as a click is, while the page has just changed.
  if (form.closest(".settling")) return event.preventDefault();
  const { dataset } = event.submitter?.hasAttribute("formaction") ? event.submitter : form;
  if (event.timeStamp - (dataset.sentAt ?? -Infinity) < 2000) event.preventDefault();
  else dataset.sentAt = event.timeStamp;
  if (event.submitter?.dataset.slow) event.submitter.textContent = event.submitter.dataset.slow;
  if (event.submitter?.hasAttribute("data-downloads")) followDownload(form.querySelector("[data-preparing]"));
});

// The server sets a cookie with the file's first bytes.
function followDownload(status) {
  document.cookie = "foureyes_download=; path=/; max-age=0";
  status.textContent = status.dataset.preparing;
  const watch = setInterval(() => {
    if (!document.cookie.includes("foureyes_download=")) return;
    clearInterval(watch);
    status.textContent = status.dataset.begun;
  }, 200);
}

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) document.getElementById(opener.dataset.opens).showModal();
  if (!target.closest(".account")) document.querySelector(".account")?.removeAttribute("open");
});

document.addEventListener("page-changed", () => {
  showTimes();
  showSelection();
});

// The server needs the zone for the days of a chart and the dates of a filter.
const zone = encodeURIComponent(FORMATS.full.resolvedOptions().timeZone);
const secure = location.protocol === "https:" ? "; secure" : "";
document.cookie = `foureyes_zone=${zone}; path=/; max-age=31536000; samesite=lax${secure}`;

showTimes();
showSelection();
setInterval(showTimes, 15000);
addEventListener("pageshow", showSelection);
addEventListener("load", () => {
  if (location.hash === "#recorded") history.replaceState(history.state, "", location.pathname + location.search);
});
// The answer to a form takes the address of the form's page, so Back and Reload send nothing again.
const { answersFormOf } = document.documentElement.dataset;
if (answersFormOf) history.replaceState(null, "", answersFormOf);
document.querySelector("[data-submit-now]")?.requestSubmit();
