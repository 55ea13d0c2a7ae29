// Takes the files that the user chooses or drops, and uploads a few at a time.

import { complain } from "../buttons.js";
import { droppedFiles } from "./dropped.js";
import { forgetAll } from "./earlier.js";
import { Transfer } from "./transfer.js";
import { dismissAll } from "./tray.js";

const AT_ONCE = 3;
const unfinished = new Set();
const waiting = [];
let running = 0;

const isUploading = () => [...unfinished].some(({ isOver }) => !isOver);

async function add(files, order = { profile: document.querySelector("#profile").value }) {
  const added = files.map((file) => new Transfer(file, order));
  added.forEach((transfer) => unfinished.add(transfer));
  for (const transfer of added) {
    await transfer.identify(unfinished);
    waiting.push(transfer);
    startMore();
  }
}

function startMore() {
  while (running < AT_ONCE && waiting.length) {
    const transfer = waiting.shift();
    running += 1;
    transfer.run().finally(() => {
      running -= 1;
      unfinished.delete(transfer);
      startMore();
    });
  }
}

async function addDropped(dataTransfer, input) {
  const order = { profile: document.querySelector("#profile").value }; // Read now: the user may navigate away during the await.
  const { files, emptyFolders } = await droppedFiles(dataTransfer, new RegExp(`${input.dataset.notVideo}$`, "i"));
  complain(emptyFolders.length ? `There is no video in ${emptyFolders.join(", ")}.` : "");
  add(files, order);
}

document.addEventListener("change", ({ target }) => {
  const { replaces } = target.dataset;
  if (target.id !== "files" && !replaces) return;
  const files = [...target.files].map((file) => ({ file, path: file.name }));
  if (!replaces || confirm(target.form.dataset.loss)) add(files, replaces && { replaces });
  target.value = "";
});

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    const input = document.querySelector("#files");
    if (!input || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") addDropped(event.dataTransfer, input).catch(() => complain("That folder cannot be read."));
  });
}

// A page load would end the uploads, so links that bypass Turbo open in a new tab. Any other way of leaving asks first.
document.addEventListener("click", ({ target }) => {
  const link = target.closest("a[data-turbo=false]");
  if (link) link.target = isUploading() ? "_blank" : "";
});
addEventListener("beforeunload", (event) => isUploading() && event.preventDefault());

// Signing out ends the uploads of every tab, and forgets their names.
const signOuts = new BroadcastChannel("reelq-sign-out");
signOuts.onmessage = dismissAll;
document.addEventListener(
  "submit",
  (event) => {
    if (event.target.id !== "sign-out") return;
    if (isUploading() && !confirm("Signing out cancels the uploads that are under way.")) return event.preventDefault();
    signOuts.postMessage(null);
    dismissAll();
    forgetAll();
  },
  true,
);

// Reselects the chosen profile, because each search or return to the library renders a new form.
function restoreProfile() {
  const option = [...(document.querySelector("#profile")?.options ?? [])].find(({ value }) => value === sessionStorage.profile);
  if (option) option.selected = true;
}

document.addEventListener("change", ({ target }) => target.id === "profile" && (sessionStorage.profile = target.value));
document.addEventListener("turbo:render", restoreProfile);
restoreProfile();
