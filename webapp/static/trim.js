// The handles on the player's timeline, and the form that trims the video or cuts a clip from it.

import { call, ROOT } from "./api.js";
import { forms, GIVEN_UP, linkTo } from "./buttons.js";
import { secondsIn, written } from "./clock.js";
import { following } from "./manage.js";

const SHORTEST = 0.1; // Seconds.
const player = () => document.querySelector("reelq-player");
const form = () => document.querySelector("#trim");
const handles = () => [...document.querySelectorAll("#handles input")];
const fields = () => [form().start, form().end];
const rounded = (seconds) => Math.round(1000 * seconds) / 1000;
const earlierTrims = new WeakMap(); // The undo stack of earlier trims, by player element, so that each page has its own.

// Sets the handles and fields. Times are the player's, where 0 is the start of the current trim.
function show(start, end) {
  const { duration } = player().source;
  [start, end].forEach((seconds, n) => {
    Object.assign(handles()[n], { max: duration, value: seconds, ariaValueText: written(seconds) });
    fields()[n].value = written(seconds);
  });
  const { style } = document.querySelector("#handles");
  style.setProperty("--start", start / duration);
  style.setProperty("--end", end / duration);
}

function move(n, seconds) {
  const [start, end] = handles().map(({ value }) => Number(value));
  const { source, video } = player();
  const kept = rounded(Math.max(0, Math.min(seconds, source.duration)));
  const span = n ? [start, Math.max(kept, start + SHORTEST)] : [Math.min(kept, end - SHORTEST), end];
  show(...span.map((each) => rounded(Math.max(0, Math.min(each, source.duration)))));
  video.pause();
  video.currentTime = span[n];
}

const reset = () => show(0, player().source.duration);

document.addEventListener("reelq:refresh", () => {
  const [bar, source] = [document.querySelector("#handles"), player()?.source];
  if (!bar) return;
  bar.hidden = !(form() && source.duration) || form().closest("[role=tabpanel]").hidden;
  if (!bar.hidden && bar.dataset.output !== source.output) reset();
  bar.dataset.output = bar.hidden ? "" : source.output;
});

document.addEventListener("input", ({ target }) => handles().includes(target) && move(handles().indexOf(target), Number(target.value)));
document.addEventListener("change", ({ target }) => {
  if (target.form?.id !== "trim") return;
  const [n, seconds] = [fields().indexOf(target), secondsIn(target.value.trim().replace(",", "."))];
  move(n, Number.isFinite(seconds) ? seconds : Number(handles()[n].value));
});
document.addEventListener("reset", (event) => event.target.id === "trim" && (event.preventDefault(), reset()));
// Handle the arrow keys here: the player would use them to seek, and a range input's own step is too small.
for (const type of ["keydown", "keyup"]) {
  document.addEventListener(
    type,
    (event) => {
      const [n, sign] = [handles().indexOf(event.target), { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
      if (n < 0 || !sign) return;
      event.preventDefault();
      event.stopPropagation();
      if (type === "keydown") move(n, Number(event.target.value) + sign * (event.shiftKey ? 1 : SHORTEST));
    },
    true,
  );
}

forms.trim = async (form, send, button) => {
  const { source } = player();
  const [start, end] = handles().map(({ value }) => Number(value));
  const [present, hasEnd] = [JSON.parse(form.dataset.trim), end < source.duration];
  const earlier = earlierTrims.get(player()) ?? earlierTrims.set(player(), []).get(player());
  if (button.value === "undo") {
    if (!confirm("Undo the trim? Everyone who can watch this video will see what it cut off.")) return GIVEN_UP;
    await send(earlier.at(-1) ?? {});
    earlier.pop();
  } else if (!start && !hasEnd) {
    throw new Error("Move a handle, or type a start or an end.");
  } else if (button.value === "clip") {
    const { from, name } = form.dataset;
    const clip = await call("POST", `${ROOT}api/videos`, { from, name, trim: { start, end: hasEnd ? end : null } });
    return ["The clip is being made. ", linkTo(clip.id, "Open it")];
  } else {
    await send({ start: rounded(source.start + start), end: hasEnd ? rounded(source.start + end) : present.end });
    earlier.push(present);
  }
  return following(form);
};
