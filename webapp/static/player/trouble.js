// Diagnoses why playback has stopped, and holds the messages for the viewer.

const PATIENCE_MS = 5000;
const WORDS = {
  link_expired: "This link has expired. Reload the page to get a new one.",
  bad_signature: "This link is not valid.",
  signature_needed: "This video is private.",
  streaming_only: "This link is for streaming only, and this video has no stream.",
  unauthorized: "You have been signed out.",
  not_found: "This video has been deleted, or its address is wrong.",
  not_ready: "This video is not ready yet. It will play here once it is.",
  too_many_viewers: "Many people are watching right now. The video will go on here as soon as there is room.",
  video_cancelled: "This video cannot be played: its encoding was cancelled.",
  video_skipped: "There is nothing to play: none of its profiles is for this kind of file.",
  video_failed: "This video cannot be played: its encoding failed.",
  offline: "You are offline. The video will go on when you are back.",
  unreachable: "The video cannot be reached. Trying again…",
  no_cors: "The server that stores this video does not let players read it. Its owner must add a CORS rule for GET.",
  missing_files: "Part of this video cannot be loaded. Trying again…",
  needs_a_click: "This browser plays sound only after a click.",
  unplayable: "This browser cannot play this video.",
};
const FOR_GOOD = ["link_expired", "bad_signature", "signature_needed", "not_found", "unauthorized"];

// Codes such as `images_only` mean that the link was signed for something other than this player.
const grantsTooLittle = (code) => /_only$/.test(code);

export const wordsFor = (code) =>
  WORDS[code] ?? (grantsTooLittle(code) ? "This link does not allow playing the video." : "The video service is having trouble. Trying again…");
export const isForGood = (code) => FOR_GOOD.includes(code) || grantsTooLittle(code);

const ask = (url, options) => fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS), ...options });

// Resolves to the player's source description, or to `{error: {code}}`.
export async function fetchSource(url) {
  try {
    return await (await ask(url)).json();
  } catch {
    return { error: { code: navigator.onLine ? "unreachable" : "offline" } };
  }
}

// Resolves to the problem code for a media request that failed although reelq is up. Browsers hide CORS errors from scripts, so
// the URL is probed: if it loads in no-cors mode but not in cors mode, the CORS header is missing.
export async function causeOf({ url, status, code, isOfTheBrowser }) {
  if (code === "too_many_viewers") return code;
  if (status) return status === 503 ? "not_ready" : "missing_files";
  if (url && !(await answers(url, "no-cors"))) return "unreachable";
  if (isOfTheBrowser) return "unplayable";
  return url && !(await answers(url, "cors")) ? "no_cors" : null;
}

async function answers(url, mode) {
  const stop = new AbortController();
  const signal = AbortSignal.any([stop.signal, AbortSignal.timeout(PATIENCE_MS)]);
  const response = await ask(url, { mode, signal }).catch(() => null);
  stop.abort(); // The headers are enough, so skip the body.
  return Boolean(response);
}
