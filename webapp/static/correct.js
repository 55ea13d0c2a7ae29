// The form in which an owner corrects a track's text, cue by cue.

import { afterwards, bodies, complain } from "./buttons.js";
import { written } from "./clock.js";

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const fields = (form) => [...form.querySelectorAll("textarea")];
const read = async (path) => (await fetch(path)).json();
const isUnsaved = (form) => form && !form.hidden && fields(form).some((field) => field.value !== field.defaultValue);
const mayLeave = (form) => !isUnsaved(form) || confirm("Give up your corrections?");

function rowOf(cue) {
  const time = written(Math.floor(cue.start));
  const play = make("button", { type: "button", className: "quiet", textContent: time, ariaLabel: `Play from ${time}` });
  play.onclick = () => {
    const { video } = document.querySelector("reelq-player");
    video.currentTime = cue.start;
    video.play().catch(() => {});
  };
  const text = make("textarea", { name: "cue", rows: 2, dir: "auto", defaultValue: cue.text, ariaLabel: `Text at ${time}`, cue });
  const row = make("li");
  row.append(play, text);
  return row;
}

async function open(form, path) {
  try {
    const { cues, version } = await read(path);
    form.querySelector("ol").replaceChildren(...cues.map(rowOf));
    Object.assign(form.dataset, { path, version, call: `PUT ${path}` });
  } catch {
    return complain("The captions cannot be loaded.");
  }
  form.hidden = false;
  form.querySelector("output").value = "";
  fields(form)[0]?.focus();
}

bodies.cues = (form) => ({
  cues: fields(form).map(({ cue, value }) => ({ ...cue, text: value })),
  version: form.dataset.version,
});

// Saving makes a new version, which the next correction starts from.
afterwards.cues = async (form) => (form.dataset.version = (await read(form.dataset.path)).version);

document.addEventListener("click", ({ target }) => {
  const [path, form] = [target.dataset?.correct, document.querySelector("#cues")];
  if (path && mayLeave(form)) open(form, path);
});

document.addEventListener("reset", (event) => {
  if (event.target.id !== "cues") return;
  if (mayLeave(event.target)) event.target.hidden = true;
  else event.preventDefault();
});

document.addEventListener("turbo:before-visit", (event) => mayLeave(document.querySelector("#cues")) || event.preventDefault());
addEventListener("beforeunload", (event) => isUnsaved(document.querySelector("#cues")) && event.preventDefault());
