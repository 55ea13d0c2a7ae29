// The tabs on a video's page, and what each of their forms sends.

import { call } from "./api.js";
import { forms, GIVEN_UP, outputOf, tell } from "./buttons.js";
import { secondsIn, written } from "./clock.js";
import { isChanged } from "./live.js";

const player = () => document.querySelector("reelq-player");
const tabs = () => [...document.querySelectorAll("[role=tab]")];

function openTab(chosen) {
  for (const tab of tabs()) {
    Object.assign(tab, { ariaSelected: tab === chosen, tabIndex: tab === chosen ? 0 : -1 });
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  document.dispatchEvent(new Event("reelq:refresh"));
}

document.addEventListener("click", ({ target }) => {
  const id = target.role === "tab" ? target.id : target.dataset?.opens;
  if (!id) return;
  openTab(document.getElementById(id));
  document.getElementById(id).focus();
});
document.addEventListener("keydown", ({ target, key }) => {
  const step = target.role === "tab" && { ArrowRight: 1, ArrowLeft: -1 }[key];
  if (step) tabs().at((tabs().indexOf(target) + step) % tabs().length).click();
});

// Sends only the fields that the user changed, so that changes made elsewhere are not overwritten.
forms.changes = async (form, send) => {
  const valueOf = ({ name, type, checked, value }) => {
    if (type === "checkbox") return checked;
    return value.trim() || ({ metadata: {}, embed_sites: [] }[name] ?? null);
  };
  const changed = [...form.elements].filter((field) => field.name && isChanged(field));
  const loss = changed.find((field) => field.dataset.loss)?.dataset.loss;
  if (loss && !confirm(loss)) return GIVEN_UP;
  await send(Object.fromEntries(changed.map((field) => [field.name, valueOf(field)])));
};

forms.moment = async (_, send) => void (await send({ time: Math.min(player().video.currentTime, player().source.duration ?? 0) }));
forms.speech = async (form, send) => void (await send({ generate: true, language: form.language.value.trim() || "auto" }));

forms.captions = async (form, send) => {
  try {
    await send(new FormData(form), { "If-None-Match": "*" });
  } catch (error) {
    if (error.status !== 412) throw error;
    if (!confirm(`${error.message} Replace them? To keep both, cancel and give this file a label.`)) return GIVEN_UP;
    await send(new FormData(form));
  }
};

forms.profiles = async (form, send) => {
  const losses = [...form.querySelectorAll("[data-loss]:not(:checked)")].map(({ dataset }) => dataset.loss);
  if (losses.length && !confirm(`${losses.join("\n\n")}\n\nGo on?`)) return GIVEN_UP;
  await send({ profile: new FormData(form).getAll("profile") });
  return following(form);
};

forms.source = async (form, send) => {
  if (!confirm(form.dataset.loss)) return GIVEN_UP;
  await send({ url: form.url.value });
  return following(form);
};

// The tab whose trim, replacement or new encode is still running. The tab shows the progress, and gets its `data-done` message
// when the revision goes live.
let followed = null;
export function following(form) {
  followed = form.closest("[role=tabpanel]");
  tell(followed.querySelector(":scope > output"), false, "");
  return "";
}

document.addEventListener("reelq:refresh", () => {
  const notice = document.querySelector("[data-revision]");
  const tab = notice?.closest("[role=tabpanel]") ?? followed;
  if (tab && !(notice && followed)) tell(tab.querySelector(":scope > output"), false, notice ? "" : tab.dataset.done);
  followed = notice ? tab : null;
});
document.addEventListener("click", ({ target }) => target.matches("[data-revision] [data-done]") && (followed = null));

forms.chapters = async (form, send) => {
  const chapters = form.chapters.value.split("\n").filter((line) => line.trim()).map(chapterIn);
  if (!chapters.length && form.chapters.defaultValue && !confirm("Remove all chapters?")) return GIVEN_UP;
  await send({ chapters });
};

function chapterIn(line) {
  const [, clock, title] = line.match(/^\s*((?:\d+:){0,2}\d+(?:\.\d+)?)\s+(?:[-–]\s+)?(.+)/) ?? [];
  if (!clock) throw new Error(`“${line}” should look like: 1:30 The first step`);
  return { time: secondsIn(clock), title };
}

// Chapters are in storage, so they are fetched only while their tab is open, and when they change.
document.addEventListener("reelq:refresh", async () => {
  const field = document.querySelector("[role=tabpanel]:not([hidden]) #chapters");
  const version = String(player()?.source.chapters?.split("?")[1]);
  if (!field || isChanged(field) || field.dataset.version === version) return;
  try {
    const { chapters } = await call("GET", field.form.dataset.call.split(" ")[1]);
    if (!isChanged(field)) field.value = field.defaultValue = chapters.map(({ time, title }) => `${written(time)} ${title}`).join("\n");
    // Enable the field only once it is filled, because saving it empty would remove the chapters.
    [field.dataset.version, field.disabled] = [version, false];
  } catch {
    tell(outputOf(field), true, "The chapters cannot be loaded.");
  }
});
