// Keeps an open page up to date. When the log grows, the page is fetched again and merged in.
"use strict";

(() => {
  const { body } = document;
  if (!body.dataset.liveUrl) return;

  const IDLE_MS = 60000;
  const changed = () => document.dispatchEvent(new Event("page-changed"));
  const queueOf = (page) => page.querySelector("[data-queue]");
  const rowsOf = (page) => new Map([...page.querySelectorAll("[data-row]")].map((row) => [row.dataset.row, row]));
  const revisionOf = (page) => page.querySelector("[data-revision]")?.dataset.revision;
  let source, newest, fetching, fetchAgain, leaving, settling;

  // What an element says, apart from the clock and from what the viewer has opened or typed.
  function content(element) {
    const copy = element.cloneNode(true);
    for (const time of copy.querySelectorAll("time")) time.replaceWith(time.dateTime);
    for (const each of copy.querySelectorAll("textarea, .due")) each.remove();
    return copy.textContent + [...copy.querySelectorAll("a")].map((link) => link.getAttribute("href"));
  }

  function mergeRegions(page) {
    // The arguments on screen stay those of the revision that the forms name.
    const stale = revisionOf(page) !== revisionOf(document);
    if (stale) {
      document.querySelector("[data-stale]").hidden = false;
      for (const button of document.querySelectorAll("[data-decides] button")) button.disabled = true;
    }
    const buttons = document.querySelector("[data-decides]");
    const top = buttons?.offsetTop;
    const warning = () => document.querySelector(".notice.duplicate");
    const warned = warning();
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.querySelector(`[data-live="${region.dataset.live}"]`);
      if (!fresh || (stale && region.closest("main")) || content(fresh) === content(region)) continue;
      region.replaceChildren(...fresh.cloneNode(true).childNodes);
    }
    // On a phone, Approve is screens below the warning.
    if (!warned) warning()?.scrollIntoView({ block: "center" });
    // News has pushed Approve to where Reject was. A click already on its way must not land.
    if (buttons && buttons.offsetTop !== top) {
      buttons.classList.add("settling");
      clearTimeout(settling);
      settling = setTimeout(() => buttons.classList.remove("settling"), 1000);
    }
  }

  // No row ever moves: one that has left stays, struck out, and a new one goes at the end.
  function mergeQueue(page) {
    const list = document.querySelector(".rows");
    if (!list) return tidy();
    const [shown, fresh] = [rowsOf(document), rowsOf(page)];
    for (const [id, row] of shown) {
      const current = fresh.get(id);
      const box = row.querySelector("input");
      if (current && content(current) !== content(row)) {
        row.style.height = `${row.getBoundingClientRect().height}px`;
        row.classList.add("pinned");
        row.querySelector(".open").replaceChildren(...current.querySelector(".open").cloneNode(true).childNodes);
        if (box) box.checked = false;
      }
      row.classList.toggle("gone", !current);
      row.dataset.note = list.dataset.gone;
      if (box) Object.assign(box, { disabled: !current, checked: box.checked && Boolean(current) });
    }
    for (const [id, row] of fresh) {
      if (!shown.has(id)) list.appendChild(row.cloneNode(true)).classList.add("new");
    }
    const inOrder = [...rowsOf(document).keys()].join() === [...fresh.keys()].join();
    document.querySelector("[data-tidy]").hidden = inOrder && !list.querySelector(".pinned");
  }

  function tidy() {
    const queue = queueOf(document);
    if (!queue || !newest) return;
    const chosen = new Set(new FormData(queue).getAll("action"));
    queue.replaceChildren(...queueOf(newest).cloneNode(true).childNodes);
    for (const box of queue.querySelectorAll(".row input")) box.checked = chosen.has(box.value);
    changed();
  }

  async function refresh() {
    if (fetching) return void (fetchAgain = true);
    fetching = true;
    const started = performance.now();
    try {
      const answer = await fetch(body.dataset.liveUrl);
      if (answer.redirected) return signInAgain();
      if (answer.status >= 500) throw new Error(answer.statusText);
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      if (queueOf(page)) {
        [newest, document.title] = [page, page.title];
        mergeQueue(page);
      }
      if (answer.ok) mergeRegions(page);
      body.dataset.connection = "on";
      changed();
    } catch {
      body.dataset.connection = "off";
      setTimeout(refresh, 3000);
    }
    // A page that is costly to make, or a server that is busy, is asked less often.
    await new Promise((done) => setTimeout(done, Math.min(3 * (performance.now() - started), 3000)));
    fetching = false;
    if (fetchAgain) setTimeout(refresh);
    fetchAgain = false;
  }

  function signInAgain() {
    source.close();
    const next = body.dataset.liveUrl === "/frame" ? "/" : body.dataset.liveUrl;
    if (!leaving) location.assign(`/login?${new URLSearchParams({ next })}`);
  }

  function connect() {
    source?.close();
    // A browser opens only six connections to a host, so a hidden tab gives its own up.
    if (document.hidden) return;
    source = new EventSource(`/live?size=${body.dataset.logSize}`);
    source.addEventListener("open", () => (body.dataset.connection = "on"));
    source.addEventListener("grown", ({ data }) => {
      body.dataset.logSize = data;
      refresh();
    });
    source.addEventListener("signed-out", signInAgain);
    source.addEventListener("error", () => {
      body.dataset.connection = "off";
      if (source.readyState === EventSource.CLOSED) setTimeout(connect, 3000);
    });
  }

  document.addEventListener("submit", ({ target }) => (leaving = target.matches("[action='/logout']")));
  document.addEventListener("click", ({ target }) => target.closest("[data-tidy]") && tidy());
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) tidy();
    connect();
  });
  // A screen that nobody touches tidies itself, unless the pointer or the focus rests on the list.
  let touchedAt = Date.now();
  for (const type of ["pointermove", "pointerdown", "keydown", "scroll"]) {
    addEventListener(type, () => (touchedAt = Date.now()), { passive: true });
  }
  setInterval(() => {
    const untidy = document.querySelector("[data-queue]:not(:hover, :focus-within) [data-tidy]:not([hidden])");
    if (untidy && Date.now() - touchedAt > IDLE_MS) tidy();
  }, IDLE_MS / 4);
  connect();
})();
