// The form in which an owner corrects a track's text and times, cue by cue.

import { call } from "./api.js";
import { forms, make, outputOf, tell } from "./buttons.js";
import { secondsIn, written } from "./clock.js";
import { isChanged } from "./live.js";

const editor = () => document.querySelector("#cues");
const isUnsaved = (form) => form && !form.hidden && [...form.querySelectorAll("input, textarea")].some(isChanged);
const mayLeave = (form) => !isUnsaved(form) || confirm("Give up your corrections?");

function rowOf(cue) {
  const time = written(Math.floor(cue.start));
  const play = make("button", { type: "button", className: "quiet", textContent: "▶", ariaLabel: `Play from ${time}` });
  const [start, end] = ["start", "end"].map((name) => make("input", { name, defaultValue: written(cue[name]), ariaLabel: `The ${name} of the cue at ${time}` }));
  const text = make("textarea", { name: "cue", rows: 2, dir: "auto", defaultValue: cue.text, ariaLabel: `Text at ${time}` });
  const seconds = ({ value }) => {
    const found = value.trim() ? secondsIn(value.replace(",", ".")) : NaN;
    if (!Number.isFinite(found)) throw new Error(`“${value}” should be a time such as 1:30.5`);
    return found;
  };
  play.onclick = () => {
    const { video } = document.querySelector("reelq-player");
    video.currentTime = secondsIn(start.value) || 0;
    video.play().catch(() => {});
  };
  const corrected = () => {
    if (seconds(end) <= seconds(start)) throw new Error(`The cue at ${start.value} must end after it starts.`);
    return { ...cue, start: seconds(start), end: seconds(end), text: text.value };
  };
  const row = make("li", { corrected });
  row.append(play, start, end, text);
  return row;
}

async function open(form, button) {
  const path = button.dataset.correct;
  try {
    const { cues, version } = await call("GET", path);
    form.querySelector("ol").replaceChildren(...cues.map(rowOf));
    Object.assign(form.dataset, { path, version, call: `PUT ${path}` });
  } catch {
    return tell(outputOf(button), true, "The captions cannot be loaded.");
  }
  form.hidden = false;
  tell(outputOf(form), false, "");
  form.querySelector("textarea")?.focus();
}

forms.cues = async (form, send) => {
  await send({ cues: [...form.querySelectorAll("li")].map((row) => row.corrected()), version: form.dataset.version });
  // Saving changes the track's version. Fetch the new one, or the next save would get a 409.
  form.dataset.version = (await call("GET", form.dataset.path)).version;
};

document.addEventListener("click", ({ target }) => target.dataset?.correct && mayLeave(editor()) && open(editor(), target));

document.addEventListener("reset", (event) => {
  if (event.target !== editor()) return;
  if (mayLeave(editor())) editor().hidden = true;
  else event.preventDefault();
});

document.addEventListener("reelq:refresh", () => {
  const isListed = [...document.querySelectorAll("[data-correct]")].some(({ dataset }) => dataset.correct === editor().dataset.path);
  if (editor() && !isListed) editor().hidden = true;
});
document.addEventListener("turbo:before-visit", (event) => mayLeave(editor()) || event.preventDefault());
addEventListener("beforeunload", (event) => isUnsaved(editor()) && event.preventDefault());
