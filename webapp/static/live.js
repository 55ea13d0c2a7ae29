// Keeps a page true: fetches it again and again, and says so when that fails.

import { UNREACHABLE } from "./api.js";
import { morphElements, visit } from "./vendor/turbo.js";

const PATIENCE_MS = 8000;
const NEED_ANOTHER_PAGE = [200, 401, 404];
let timer;
let turn = 0; // An answer counts only if nothing has happened since it was asked for.
let holds = 0;
let freshAt = new Date();

const shownStatus = () => Number(document.querySelector("main").dataset.status);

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

function takeUp({ status, page }) {
  const isOurs = page?.querySelector("main[data-status]");
  if (isOurs && status !== shownStatus() && NEED_ANOTHER_PAGE.includes(status)) {
    return visit(location.href, { action: "replace" });
  }
  if (shownStatus() !== 200) return;
  if (!isOurs || status !== 200) return showOutage(page?.querySelector("#fault")?.textContent ?? UNREACHABLE);
  freshAt = new Date();
  showOutage(null);
  for (const fresh of page.querySelectorAll("[data-live]")) morphElements(document.getElementById(fresh.id), fresh);
  const player = page.querySelector("reelq-player");
  document.querySelector("reelq-player")?.setAttribute("source", player.getAttribute("source"));
}

function stop() {
  clearTimeout(timer);
  return (turn += 1);
}

// The page stays as it is until the promise is settled, and is then refreshed.
export async function holdDuring(promise) {
  holds += 1;
  stop();
  await Promise.allSettled([promise]);
  holds -= 1;
  await refresh();
}

export async function refresh() {
  if (holds) return;
  const myTurn = stop();
  const answer = document.hidden ? null : await fetchPage();
  if (myTurn !== turn) return;
  if (answer) takeUp(answer);
  schedule();
}

function schedule() {
  stop();
  const isBusy = document.querySelector("[data-live]:is([data-busy], :has([data-busy])):not([inert])");
  if (shownStatus() !== 404) timer = setTimeout(refresh, isBusy ? 600 : 3000);
}

document.addEventListener("turbo:visit", stop);
document.addEventListener("turbo:submit-start", stop);
document.addEventListener("turbo:render", () => {
  freshAt = new Date();
  schedule();
});
// Turbo would leave for the browser's error page, and the uploads with it.
document.addEventListener("turbo:fetch-request-error", (event) => {
  event.preventDefault();
  showOutage(UNREACHABLE);
  schedule();
});
document.addEventListener("turbo:before-morph-attribute", (event) => {
  if (event.detail.attributeName === "open") event.preventDefault();
});
document.addEventListener("visibilitychange", refresh);

// A sign-in link that was refused leaves its token in the address, and each refresh would try it.
if (new URLSearchParams(location.search).has("token")) history.replaceState(history.state, "", location.pathname);
schedule();
