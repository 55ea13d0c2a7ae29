// Saves where the student is, by the player.js protocol. Its own client library would do as well.

const frame = document.querySelector("iframe");
const origin = new URL(frame.src).origin;
let savedAt = -Infinity;

function listen() {
  for (const value of ["timeupdate", "ended"]) {
    frame.contentWindow.postMessage(JSON.stringify({ context: "player.js", method: "addEventListener", value }), origin);
  }
}

function save(seconds, done) {
  savedAt = seconds;
  const headers = { "Content-Type": "application/json" };
  fetch(frame.dataset.progress, { method: "PUT", headers, body: JSON.stringify({ seconds, done }), keepalive: true });
}

addEventListener("message", ({ source, data }) => {
  if (source !== frame.contentWindow) return;
  const { event, value } = JSON.parse(data);
  if (event === "ready") listen();
  if (event === "timeupdate" && Math.abs(value.seconds - savedAt) > 3 && value.seconds < value.duration - 1) save(value.seconds, false);
  if (event === "ended") save(0, true);
});
addEventListener("load", listen); // The player may have been ready before this script was.
