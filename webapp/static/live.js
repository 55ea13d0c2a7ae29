// Keeps a page up to date by polling it, and shows a notice when polling fails.

import { UNREACHABLE } from "./api.js";
import { morphElements, visit } from "./vendor/turbo.js";

const PATIENCE_MS = 8000;
const NEED_ANOTHER_PAGE = [200, 401, 404];
let timer;
let turn = 0; // Incremented to invalidate a poll that is in flight.
let holds = 0;
let freshAt = new Date();
let isVisiting = false;
let lacksFiles = false; // Whether a script or stylesheet failed to load during a visit.

const shownStatus = () => Number(document.querySelector("main").dataset.status);
// The server names the address of each page. `location` cannot: after Back it changes even if the visit then fails.
const addressOf = (page) => page?.querySelector("main")?.dataset.address;

// Whether the user has changed a field since the server last filled it.
export function isChanged(field) {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.options ? !field.selectedOptions[0]?.defaultSelected : field.value !== field.defaultValue;
}

function showOutage(cause) {
  const notice = document.querySelector("#outage");
  const text = cause ? `${cause} This page is as it was at ${freshAt.toLocaleTimeString()}, and will catch up by itself.` : "";
  if (notice.textContent !== text) notice.textContent = text;
  notice.hidden = !cause;
  for (const part of document.querySelectorAll("[data-live]")) part.inert = Boolean(cause);
}

async function fetchPage() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    return { status: response.status, page: new DOMParser().parseFromString(await response.text(), "text/html") };
  } catch {
    return {};
  }
}

function reload() {
  lacksFiles = false; // A user with running uploads is asked first, and should be asked only once.
  location.reload();
}

function takeUp({ status, page }) {
  const isOurs = page?.querySelector("main[data-status]");
  // A sign-in or error page was shown in place of rq-dashboard or the API docs, which can now be loaded.
  if (!isOurs && status === 200 && shownStatus() !== 200) return reload();
  if (isOurs && status === 200 && lacksFiles) return reload();
  const isAnotherPage = status !== shownStatus() || addressOf(page) !== addressOf(document);
  if (isOurs && isAnotherPage && NEED_ANOTHER_PAGE.includes(status)) return visit(location.href, { action: "replace" });
  if (shownStatus() >= 500) return;
  if (!isOurs || isAnotherPage) return showOutage(page?.querySelector("#fault")?.textContent ?? UNREACHABLE);
  freshAt = new Date();
  showOutage(null);
  if (status === 404) return stop();
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const shown = document.getElementById(fresh.id);
    if (shown) morphElements(shown, fresh);
  }
  const player = page.querySelector("reelq-player");
  document.querySelector("reelq-player")?.setAttribute("source", player.getAttribute("source"));
  document.dispatchEvent(new Event("reelq:refresh"));
}

function stop() {
  clearTimeout(timer);
  return (turn += 1);
}

// Suspends polling until the promise settles, then refreshes the page.
export async function holdDuring(promise) {
  holds += 1;
  stop();
  await Promise.allSettled([promise]);
  holds -= 1;
  await refresh();
}

export async function refresh() {
  if (holds || isVisiting) return;
  const myTurn = stop();
  const answer = document.hidden ? null : await fetchPage();
  if (myTurn !== turn) return;
  schedule();
  if (answer) takeUp(answer);
}

function schedule() {
  stop();
  const isBusy = document.querySelector("[data-live]:is([data-busy], :has([data-busy])):not([inert])");
  timer = setTimeout(refresh, isBusy ? 600 : 3000);
}

function arrive() {
  [isVisiting, freshAt] = [false, new Date()];
  schedule();
}

function leave() {
  isVisiting = true;
  stop();
}

// Cancels a failed visit. Turbo would load the browser's or a proxy's error page, which would end the running uploads.
function stay(event) {
  event.preventDefault();
  isVisiting = false;
  showOutage(UNREACHABLE);
  schedule();
}

document.addEventListener("turbo:visit", leave);
// Turbo keeps the element of a file that failed to load, and only a page load fetches a failed module again. Files that fail in
// a page load are not watched, or one that is always blocked would reload the page for ever.
document.addEventListener("turbo:visit", () => document.head.addEventListener("error", () => (lacksFiles = true), true), { once: true });
document.addEventListener("turbo:submit-start", leave);
document.addEventListener("turbo:render", arrive);
document.addEventListener("turbo:load", arrive);
document.addEventListener("turbo:fetch-request-error", (event) => {
  stay(event);
  // Turbo rethrows the error even though the event was cancelled.
  addEventListener("unhandledrejection", (thrown) => thrown.reason === event.detail.error && thrown.preventDefault(), { once: true });
});
document.addEventListener("turbo:before-fetch-response", (event) => {
  const { fetchResponse } = event.detail;
  const { status, headers } = fetchResponse.response;
  if (status >= 500 && !headers.has("Content-Security-Policy")) return stay(event);
  // Turbo throws when a page's body breaks off, so it gets a promise that never settles instead.
  const value = fetchResponse.responseHTML.catch((error) => {
    const isReplacedByNewerVisit = error.name === "AbortError";
    if (!isReplacedByNewerVisit) stay(event);
    return new Promise(() => {});
  });
  Object.defineProperty(fetchResponse, "responseHTML", { value });
});
document.addEventListener("turbo:before-morph-attribute", (event) => {
  if (event.detail.attributeName === "open") event.preventDefault();
});
// A refresh keeps what the user has entered, and what scripts have written.
document.addEventListener("turbo:before-morph-element", (event) => {
  const { target } = event;
  if (target.matches("output, [data-own]") || (target.matches("input, select, textarea") && isChanged(target))) event.preventDefault();
});
document.addEventListener("visibilitychange", refresh);

// A refused sign-in link leaves its token in the URL, and each poll would try that token again.
if (new URLSearchParams(location.search).has("token")) history.replaceState(history.state, "", location.pathname);
arrive();
