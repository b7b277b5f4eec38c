"use strict";

const refreshEvery = 1000;
const patience = 5000;
const search = document.getElementById("search");
let latestRefresh = 0;
let pressing = false;

// report shows a message in one of the banners, or hides the banner.
function report(id, message) {
  const banner = document.getElementById(id);
  banner.hidden = !message;
  if (banner.textContent !== message) banner.textContent = message;
}

// The address is built from location, which leaves out a user and password; fetch refuses those.
async function request(method, path) {
  const response = await fetch(location.origin + path, { method, signal: AbortSignal.timeout(patience) });
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Error(problem.error ?? `status ${response.status}`);
  }
  // A proxy whose session has ended answers 200 with its login page.
  if (response.redirected) throw new Error("redirected; reload the page");
  return response;
}

// The server renders every row, so no key ever becomes markup here.
async function refresh() {
  const mine = ++latestRefresh;
  try {
    const html = await (await request("GET", location.pathname + location.search)).text();
    const fresh = new DOMParser().parseFromString(html, "text/html").querySelector("main");
    if (!fresh) throw new Error("the answer is not the status page");
    if (mine !== latestRefresh || pressing) return;
    replaceMain(fresh);
    report("stale", "");
  } catch (error) {
    if (mine === latestRefresh) report("stale", `Out of date: ${error.message}`);
  }
}

function replaceMain(fresh) {
  const main = document.querySelector("main");
  const identity = (control) => control.getAttribute("value") ?? control.getAttribute("href");
  const focused = main.contains(document.activeElement) && identity(document.activeElement);
  main.replaceWith(fresh);
  [...fresh.querySelectorAll("button, a")].find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

async function keepFresh() {
  const selection = getSelection();
  const copying = !selection.isCollapsed && document.querySelector("main").contains(selection.anchorNode);
  if (copying) report("stale", "Paused while text is selected.");
  else if (!document.hidden) await refresh();
  setTimeout(keepFresh, refreshEvery);
}

async function change(button) {
  const client = button.closest("section").querySelector("h2").textContent;
  const host = button.closest("tr")?.querySelector("th").textContent ?? "hosts";
  const what = `${button.textContent} ${host} of ${client}`;
  // Rows move as states change, so say which one was hit.
  if (!confirm(`${what}?`)) return;
  try {
    await request("POST", `${location.pathname.replace(/\/?$/, "/")}api/${button.value}`);
    report("refused", "");
  } catch (error) {
    report("refused", `${what} failed: ${error.message}`);
  }
  await refresh();
}

function filter(event) {
  event.preventDefault();
  const query = new URLSearchParams(location.search);
  query.set("q", search.value);
  query.delete("page");
  history.replaceState(null, "", `?${query}`);
  refresh();
}

// A button that is replaced between press and release would lose its click.
addEventListener("pointerdown", () => (pressing = true));
for (const type of ["pointerup", "pointercancel", "contextmenu", "blur"]) addEventListener(type, () => (pressing = false));
addEventListener("click", ({ target }) => target.matches("main button") && change(target));
search.addEventListener("input", filter);
search.form.addEventListener("submit", filter);
setTimeout(keepFresh, refreshEvery);
