// Uploads that this tab did not start. Either another tab is at them, or they were interrupted.

import "../vendor/tus.min.js";
import { Row } from "./tray.js";

const ANSWER_MS = 400;
const LOOK_MS = 2000;
const storage = tus.defaultOptions.urlStorage;
// A hidden tab's timers are slowed, but it answers a message at once.
const tabs = new BroadcastChannel("reelq-uploads");
const rows = new Map();
const heardAt = new Map();

export const ownUploads = new Set(); // Those of this tab's `tus.Upload`s that have not ended.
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

export function discard({ urlStorageKey, uploadUrl }) {
  storage.removeUpload(urlStorageKey);
  tus.Upload.terminate(uploadUrl, { ...tus.defaultOptions, retryDelays: [] }).catch(() => {});
}

export function hideRowOf({ uploadUrl }) {
  rows.get(uploadUrl)?.remove();
  rows.delete(uploadUrl);
}

const others = async () => (await storage.findAllUploads()).filter(({ uploadUrl }) => !ownUrls().includes(uploadUrl));

async function look() {
  const isSignedIn = document.querySelector("nav[aria-label=Main]");
  const runsElsewhere = (await others()).length && (await askOtherTabs());
  const found = isSignedIn && runsElsewhere ? await others() : [];
  for (const uploadUrl of rows.keys()) if (!found.some((each) => each.uploadUrl === uploadUrl)) hideRowOf({ uploadUrl });
  for (const upload of found) {
    const { filename, profile } = upload.metadata;
    if (!rows.has(upload.uploadUrl)) rows.set(upload.uploadUrl, new Row(filename, "", () => discard(upload)));
    const row = rows.get(upload.uploadUrl);
    // A browser cannot reopen a file by itself after a reload.
    if (runsElsewhere(upload)) row.say("Uploading in another tab.", { button: null });
    else row.say(`Interrupted. To resume, choose the file again with the profile ${profile}.`);
  }
  setTimeout(look, LOOK_MS);
}

look();
