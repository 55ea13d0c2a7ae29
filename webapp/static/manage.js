// The forms on a video's page: what each sends.

import { bodies, complain } from "./buttons.js";
import { secondsIn, written } from "./clock.js";

const isChanged = (field) => {
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.options ? !field.selectedOptions[0].defaultSelected : field.value !== field.defaultValue;
};

// Only what the user has touched is sent, so that it undoes no change made elsewhere.
bodies.changes = (form) => {
  const valueOf = ({ name, type, checked, value }) => {
    if (type === "checkbox") return checked;
    return value.trim() || ({ metadata: {}, embed_sites: [] }[name] ?? null);
  };
  const changed = [...form.elements].filter((field) => field.name && isChanged(field));
  return Object.fromEntries(changed.map((field) => [field.name, valueOf(field)]));
};

bodies.moment = () => ({ time: Math.min(player().video.currentTime, player().source.duration ?? 0) });
bodies.speech = (form) => ({ generate: true, language: form.language.value.trim() || "auto" });
bodies.profiles = (form) => ({ profile: new FormData(form).getAll("profile") });
bodies.chapters = (form) => ({ chapters: form.chapters.value.split("\n").filter((line) => line.trim()).map(chapterIn) });

const player = () => document.querySelector("reelq-player");

function chapterIn(line) {
  const [, clock, title] = line.match(/^\s*((?:\d+:){0,2}\d+(?:\.\d+)?)\s+(?:[-–]\s+)?(.+)/) ?? [];
  if (!clock) throw new Error(`“${line}” should look like: 1:30 The first step`);
  return { time: secondsIn(clock), title };
}

const lineOf = ({ time, title }) => `${written(time)} ${title}`;

// Chapters are in storage, so they are fetched only when their form is opened.
async function fillChapters({ target }) {
  const field = target.dataset?.chapters && target.open && target.querySelector("textarea");
  if (!field || field.value) return;
  try {
    const { chapters } = await (await fetch(target.dataset.chapters)).json();
    field.value ||= chapters.map(lineOf).join("\n");
  } catch {
    target.open = false; // Saving an empty form would remove them.
    complain("The chapters cannot be loaded.");
  }
}

document.addEventListener("toggle", fillChapters, true);
