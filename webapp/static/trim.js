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
  const { source } = player();
  const kept = rounded(Math.max(0, Math.min(seconds, source.duration)));
  const span = n ? [start, Math.max(kept, start + SHORTEST)] : [Math.min(kept, end - SHORTEST), end];
  show(...span.map((each) => rounded(Math.max(0, Math.min(each, source.duration)))));
  showFrame(span[n]);
}

function showFrame(seconds) {
  const { video } = player();
  video.pause();
  video.currentTime = seconds;
}

// The start and end that the fields hold, as `span`, or else the `problem` with them. An empty field means that end of the video.
function typed() {
  const { duration } = player().source;
  const texts = fields().map(({ value }) => value.trim());
  const [start, end] = texts.map((text, n) => (text ? secondsIn(text.replace(",", ".")) : n * duration));
  const unreadable = [start, end].findIndex((seconds) => !(seconds >= 0));
  if (unreadable >= 0) return { problem: `“${texts[unreadable]}” should be a time such as 1:30, or 90.5.` };
  // An end is allowed up to the next whole second, since the page shows the length rounded.
  if (start >= duration || end > Math.ceil(duration)) return { problem: `The video ends at ${written(duration)}.` };
  if (end <= start) return { problem: "The end must come after the start." };
  return { span: [start, end < rounded(duration) ? end : duration] };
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
  const { span, problem } = typed();
  if (problem) return; // The other field may be typed next. Submitting names the problem.
  show(...span);
  showFrame(span[fields().indexOf(target)]);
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
  const { span: [start, end] = [], problem } = typed();
  const [present, hasEnd] = [JSON.parse(form.dataset.trim), end < source.duration];
  const earlier = earlierTrims.get(player()) ?? earlierTrims.set(player(), []).get(player());
  if (button.value === "undo") {
    if (!confirm("Undo the trim? Everyone who can watch this video will see what it cut off.")) return GIVEN_UP;
    await send(earlier.at(-1) ?? {});
    earlier.pop();
  } else if (problem) {
    throw new Error(problem);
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
