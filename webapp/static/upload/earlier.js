// Uploads that this tab is not at. Either another tab is, or they were interrupted.

import "../vendor/tus.min.js";
import { Row } from "./tray.js";

const ANSWER_MS = 400;
const LOOK_MS = 2000;
const NOT_STARTED = "not-started:"; // In place of the URL that an upload gets when it starts.
const storage = tus.defaultOptions.urlStorage;
// A hidden tab's timers are slowed, but it answers a message at once.
const tabs = new BroadcastChannel("reelq-uploads");
const rows = new Map();
const heardAt = new Map();
const expired = new Set();

export const ownUploads = new Set(); // Those of this tab that have not ended. Each has a `url`.
const ownUrls = () => [...ownUploads].map(({ url }) => url);

tabs.onmessage = ({ data }) => {
  if (data.asks) tabs.postMessage({ urls: ownUrls() });
  data.urls?.forEach((url) => heardAt.set(url, Date.now()));
};

// Resolves to a test of whether a stored upload runs in another tab.
export async function askOtherTabs() {
  const askedAt = Date.now();
  tabs.postMessage({ asks: true });
  await new Promise((resolve) => setTimeout(resolve, ANSWER_MS));
  return ({ uploadUrl }) => heardAt.get(uploadUrl) >= askedAt;
}

// So that a file is named as missing if its tab closes before its turn. Gives a function that ends this.
export function noteAsWaiting(path, metadata) {
  const own = { url: `${NOT_STARTED}${path}` };
  ownUploads.add(own);
  storage.addUpload(own.url, { uploadUrl: own.url, metadata });
  return async () => {
    const notes = await storage.findUploadsByFingerprint(own.url);
    notes.forEach(({ urlStorageKey }) => storage.removeUpload(urlStorageKey));
    ownUploads.delete(own);
  };
}

export function discard({ urlStorageKey, uploadUrl }) {
  storage.removeUpload(urlStorageKey);
  if (uploadUrl.startsWith(NOT_STARTED)) return;
  tus.Upload.terminate(uploadUrl, { ...tus.defaultOptions, retryDelays: [] }).catch(() => {});
}

export async function forgetAll() {
  for (const { urlStorageKey } of await storage.findAllUploads()) storage.removeUpload(urlStorageKey);
}

export function hideRowOf({ uploadUrl }) {
  rows.get(uploadUrl)?.remove();
  rows.delete(uploadUrl);
}

// Its tab may have closed just after the last byte.
async function hasArrived({ uploadUrl }) {
  if (uploadUrl.startsWith(NOT_STARTED) || expired.has(uploadUrl)) return false;
  const answer = await fetch(uploadUrl, { method: "HEAD", headers: { "Tus-Resumable": "1.0.0" } }).catch(() => null);
  if (answer?.status === 404) expired.add(uploadUrl);
  return Boolean(answer?.ok) && answer.headers.get("Upload-Offset") === answer.headers.get("Upload-Length");
}

// A browser cannot reopen a file by itself after a reload.
function advice({ uploadUrl, metadata: { profile } }) {
  const how = profile ? `with the profile ${profile}` : "on its video's page";
  if (uploadUrl.startsWith(NOT_STARTED)) return `Not started. Choose the file again ${how}.`;
  return `Interrupted. To resume, choose the file again ${how}.`;
}

const others = async () => (await storage.findAllUploads()).filter(({ uploadUrl }) => !ownUrls().includes(uploadUrl));

async function look() {
  const isSignedIn = document.querySelector("nav[aria-label=Main]");
  const runsElsewhere = (await others()).length && (await askOtherTabs());
  for (const upload of isSignedIn && runsElsewhere ? await others() : []) {
    if (!runsElsewhere(upload) && (await hasArrived(upload))) storage.removeUpload(upload.urlStorageKey);
  }
  const found = isSignedIn && runsElsewhere ? await others() : [];
  for (const uploadUrl of rows.keys()) if (!found.some((each) => each.uploadUrl === uploadUrl)) hideRowOf({ uploadUrl });
  for (const upload of found) {
    if (!rows.has(upload.uploadUrl)) rows.set(upload.uploadUrl, new Row(upload.metadata.filename, "", () => discard(upload)));
    const row = rows.get(upload.uploadUrl);
    if (runsElsewhere(upload)) row.say("Uploading in another tab.", { button: null });
    else row.say(advice(upload));
  }
  setTimeout(look, LOOK_MS);
}

look();
