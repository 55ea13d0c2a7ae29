// Restores and saves the student's position, through the player.js protocol. The player.js client library would work too.

const frame = document.querySelector("iframe");
const origin = new URL(frame.src).origin;
let savedAt = null;
let isPlaying = false;

const send = (method, value) => frame.contentWindow.postMessage(JSON.stringify({ context: "player.js", method, value }), origin);

// The position is fetched rather than rendered into the page, because Back shows a cached copy of the page.
async function resume() {
  const { seconds } = await (await fetch(frame.dataset.progress, { cache: "no-store" })).json();
  savedAt = seconds;
  if (seconds && !isPlaying) send("setCurrentTime", seconds);
}

function begin() {
  for (const event of ["play", "pause", "timeupdate", "ended"]) send("addEventListener", event);
  resume();
}

function save(seconds, done) {
  savedAt = seconds;
  const headers = { "Content-Type": "application/json" };
  fetch(frame.dataset.progress, { method: "PUT", headers, body: JSON.stringify({ seconds, done }), keepalive: true });
}

addEventListener("message", ({ source, data }) => {
  if (source !== frame.contentWindow) return;
  const { event, value } = JSON.parse(data);
  if (event === "ready") begin();
  if (event === "play" || event === "pause") isPlaying = event === "play";
  const hasMoved = event === "timeupdate" && isPlaying && savedAt !== null && Math.abs(value.seconds - savedAt) > 3;
  if (hasMoved && value.seconds < value.duration - 1) save(value.seconds, false);
  if (event === "ended") save(0, true);
});
addEventListener("pageshow", begin); // The player may have been ready before this script was.
