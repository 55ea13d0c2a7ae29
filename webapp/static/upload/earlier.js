// Shows the stored uploads that this tab is not running: those of other tabs, and interrupted ones.

import "../vendor/tus.min.js";
import { Row } from "./tray.js";

const ANSWER_MS = 400;
const LOOK_MS = 2000;
const NOT_STARTED = "not-started:"; // Prefixes the placeholder URL of an upload that has not started.
const storage = tus.defaultOptions.urlStorage;
// Tabs are asked by message, because a hidden tab's timers are throttled but it answers messages at once.
const tabs = new BroadcastChannel("reelq-uploads");
const rows = new Map();
const heardAt = new Map();
const expired = new Set();

export const ownUploads = new Set(); // This tab's unfinished uploads. Each has a `url`.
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

// Records a queued file, so that it is listed as not started if its tab closes first. Returns a function that removes the record.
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

// Whether the server has the whole file. The uploading tab may have closed just after the last byte.
async function hasArrived({ uploadUrl }) {
  if (uploadUrl.startsWith(NOT_STARTED) || expired.has(uploadUrl)) return false;
  const answer = await fetch(uploadUrl, { method: "HEAD", headers: { "Tus-Resumable": "1.0.0" } }).catch(() => null);
  if (answer?.status === 404) expired.add(uploadUrl);
  return Boolean(answer?.ok) && answer.headers.get("Upload-Offset") === answer.headers.get("Upload-Length");
}

// Tells the user to choose the file again, because a browser cannot reopen it after a reload.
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
