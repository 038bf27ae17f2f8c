// Keeps an open page up to date. When the log grows, the page is fetched again and merged in.
"use strict";

(() => {
  const { body } = document;
  if (!body.dataset.liveUrl) return;

  const IDLE_MS = 60000;
  const changed = () => document.dispatchEvent(new Event("page-changed"));
  const queueOf = (page) => page.querySelector("[data-queue]");
  const rowsOf = (page) => new Map([...page.querySelectorAll("[data-row]")].map((row) => [row.dataset.row, row]));
  const formsOf = (page) => page.querySelector("[data-decides]");
  const waitingRows = () => document.querySelectorAll(".row:not(.gone)");
  const copies = (element) => element.cloneNode(true).childNodes;
  let source, newest, fetching, fetchAgain, leaving, settling;

  // What an element says, apart from the clock and from what the viewer has opened or typed.
  function content(element) {
    const copy = element.cloneNode(true);
    for (const time of copy.querySelectorAll("time")) time.replaceWith(time.dateTime);
    for (const each of copy.querySelectorAll("textarea, .due")) each.remove();
    return copy.textContent + [...copy.querySelectorAll("a")].map((link) => link.getAttribute("href"));
  }

  function update(region, fresh) {
    if (fresh && content(fresh) !== content(region)) region.replaceChildren(...copies(fresh));
  }

  // Forms that someone is using are never replaced, and Approve never takes on a new meaning.
  // If the action is no longer as they show it, their buttons are locked, and the news says why.
  function mergeForms(forms, page) {
    const fresh = formsOf(page);
    const typing = forms.querySelector(":is(textarea, input):focus, :checked");
    const inUse = typing || [...forms.querySelectorAll("[data-draft]")].some(isTyped);
    let outdated = fresh.dataset.shown !== forms.dataset.shown;
    if (!inUse && (outdated ? !fresh.querySelector("button.good") : content(fresh) !== content(forms))) {
      forms.replaceChildren(...copies(fresh));
      [forms.dataset.shown, outdated] = [fresh.dataset.shown, false];
      document.dispatchEvent(new Event("forms-replaced"));
    }
    for (const button of forms.querySelectorAll("button:not([type=button])")) button.disabled = outdated;
    const news = document.createElement("div");
    if (outdated) news.append(page.querySelector("[data-news-for-older-page]").content);
    update(document.querySelector("[data-news]"), news);
  }

  function mergeRegions(page) {
    const buttons = formsOf(document);
    const top = buttons?.offsetTop;
    const warning = () => document.querySelector(".notice.duplicate");
    const warned = warning();
    for (const region of document.querySelectorAll("[data-live]")) {
      update(region, page.querySelector(`[data-live="${region.dataset.live}"]`));
    }
    if (buttons) mergeForms(buttons, page);
    // On a phone, Approve is screens below the warning.
    if (!warned && !document.activeElement.matches("textarea")) warning()?.scrollIntoView({ block: "center" });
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
        row.querySelector(".open").replaceChildren(...copies(current.querySelector(".open")));
        if (box) box.checked = false;
      }
      row.classList.toggle("gone", !current);
      row.dataset.note = list.dataset.gone;
      if (box) Object.assign(box, { disabled: !current, checked: box.checked && Boolean(current) });
    }
    const listed = rowsOf(queueOf(page));
    for (const [id, row] of listed) {
      const fits = waitingRows().length < Number(queueOf(document).dataset.mostRows);
      if (!shown.has(id) && fits) list.appendChild(row.cloneNode(true)).classList.add("new");
    }
    const inOrder = [...rowsOf(document).keys()].join() === [...listed.keys()].join();
    document.querySelector("[data-tidy]").hidden = inOrder && !list.querySelector(".pinned");
  }

  function tidy() {
    const queue = queueOf(document);
    if (!queue || !newest) return;
    const chosen = new Set(new FormData(queue).getAll("action"));
    const focused = queue.contains(document.activeElement);
    const before = [...rowsOf(document).keys()];
    const at = Math.max(before.indexOf(document.activeElement.closest(".row")?.dataset.row), 0);
    queue.replaceChildren(...copies(queueOf(newest)));
    for (const box of queue.querySelectorAll(".row input")) box.checked = chosen.has(box.value);
    // The focus stays on its row. If that has left, it goes to the nearest that has not.
    const rows = rowsOf(document);
    const nearest = [...before.slice(at), ...before.slice(0, at).reverse(), ...rows.keys()].find((id) => rows.has(id));
    if (focused) (rows.get(nearest)?.querySelector(".open") ?? document.getElementById("main")).focus();
    changed();
  }

  // The server is told what is on screen, so that it can say what has become of that.
  function address() {
    const url = new URL(body.dataset.liveUrl, location);
    if (formsOf(document)) url.searchParams.set("shown", formsOf(document).dataset.shown);
    for (const row of waitingRows()) url.searchParams.append("row", row.dataset.row);
    return url;
  }

  async function refresh() {
    if (fetching) return void (fetchAgain = true);
    fetching = true;
    const started = performance.now();
    try {
      const answer = await fetch(address(), { redirect: "manual" });
      if (answer.type === "opaqueredirect") return signInAgain();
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
    const next = location.pathname + location.search;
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
