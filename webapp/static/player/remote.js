// Lets the page around an embed control it, by the player.js protocol.
// The protocol's own receiver needs the Referer header, which many sites withhold.

import "./player.js";
import { wordsFor } from "./trouble.js";

const ENVELOPE = { context: "player.js", version: "0.0.11" };
const player = document.querySelector("reelq-player");
const { video } = player;
const listeners = []; // Each has an `event`, and the `listener` name that the page gave it.

// Any target origin is safe: a page that frames this player knows its URL, and so can watch the video anyway.
const send = (message) => parent.postMessage(JSON.stringify({ ...ENVELOPE, ...message }), "*");
const duration = () => video.duration || player.source.duration || 0;
const position = () => ({ seconds: video.currentTime, duration: duration() });
const problem = (reason = player.problem) => ({ code: -1, msg: wordsFor(reason), reason });
const within = (value, most) => Math.min(Math.max(Number(value) || 0, 0), most);

const getters = {
  getPaused: () => video.paused,
  getMuted: () => video.muted,
  getVolume: () => Math.round(100 * video.volume),
  getDuration: duration,
  getCurrentTime: () => video.currentTime,
  getLoop: () => video.loop,
};
const commands = {
  play: () => video.play().catch(({ name }) => name === "NotAllowedError" && emit("error", problem("needs_a_click"))),
  pause: () => video.pause(),
  mute: () => (video.muted = true),
  unmute: () => (video.muted = false),
  setVolume: (value) => (video.volume = within(value, 100) / 100),
  setCurrentTime: (value) => (video.currentTime = within(value, duration() || Infinity)),
  setLoop: (value) => (video.loop = Boolean(value)),
  addEventListener(event, listener) {
    if (!listeners.some((each) => each.event === event && each.listener === listener)) listeners.push({ event, listener });
    if (event === "ready") announce();
    if (event === "error" && player.problem) send({ event, listener, value: problem() });
  },
  removeEventListener(event, listener) {
    const others = listeners.filter((each) => each.event !== event || (listener && each.listener !== listener));
    listeners.splice(0, Infinity, ...others);
  },
};
const events = {
  play: () => undefined,
  pause: () => undefined,
  ended: () => undefined,
  seeked: position,
  timeupdate: position,
  progress() {
    const seconds = video.buffered.length ? video.buffered.end(video.buffered.length - 1) : 0;
    return { seconds, duration: duration(), percent: (100 * seconds) / duration() };
  },
};

function emit(event, value) {
  for (const each of listeners) if (each.event === event) send({ ...each, value });
}

function announce() {
  const supported = { events: ["ready", "error", ...Object.keys(events)], methods: Object.keys({ ...getters, ...commands }) };
  send({ event: "ready", value: { src: location.href, ...supported } });
}

function receive({ method, value, listener }) {
  if (Object.hasOwn(getters, method)) send({ event: method, listener, value: getters[method]() });
  else if (Object.hasOwn(commands, method)) commands[method](value, listener);
  else emit("error", { code: 2, msg: `The method ${method} is not supported.` });
}

function parsed(data) {
  try {
    return typeof data === "string" ? JSON.parse(data) : data;
  } catch {
    return null; // The page may send messages of other kinds.
  }
}

if (parent !== window) {
  addEventListener("message", ({ source, data }) => {
    const message = source === parent && parsed(data);
    if (message?.context === ENVELOPE.context && message.method) receive(message);
  });
  for (const [event, value] of Object.entries(events)) video.addEventListener(event, () => emit(event, value()));
  player.addEventListener("problem", () => emit("error", problem()));
  // Send "ready" even if the player has a problem, or the client would never subscribe to "error".
  announce();
}
