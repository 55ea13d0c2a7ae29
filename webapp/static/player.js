// The player. It shows what #sources describes, and takes up what is added to that later.

import { stream } from "./stream.js";

const player = document.querySelector("#player");
const video = player.querySelector("video");
const control = (name) => player.querySelector(`[name=${name}]`);
const seek = control("seek");
const preview = player.querySelector(".preview");
const languages = new Intl.DisplayNames(navigator.languages, { type: "language" });
let storyboard;
let plannedSeconds = 0;

function clock(seconds) {
  const time = new Date(1000 * Math.round(seconds)).toISOString().slice(11, 19);
  return time.replace(/^00:0?|^0/, "");
}

function nameOf(label, tag) {
  if (![tag, `${tag} (forced)`].includes(label)) return label;
  return label.replace(tag, tag === "und" ? "Default" : languages.of(tag));
}

function offer(name, labels, choose) {
  const menu = control(name);
  const chosen = Math.max(menu.selectedIndex, 0);
  menu.replaceChildren(...labels.map((label) => new Option(label)));
  menu.selectedIndex = chosen;
  menu.hidden = labels.length < 2;
  menu.onchange = () => choose(menu.selectedIndex);
}

function tell(problem) {
  Object.assign(player.querySelector(".problem"), { textContent: problem, hidden: !problem });
}

function offerTracks(hls) {
  let switching = false;
  // A browser plays the old rung on to its next keyframe, unless a seek makes it let go.
  hls.on(Hls.Events.FRAG_BUFFERED, (_, { frag }) => {
    if (!switching || frag.type !== "main" || frag.sn === "initSegment") return;
    switching = false;
    video.currentTime += 0;
  });
  hls.on(Hls.Events.MANIFEST_PARSED, () => {
    const rungs = hls.levels.filter((level) => level.height).reverse();
    const labels = rungs.map((rung) => `${Math.min(rung.width, rung.height)}p`);
    offer("quality", rungs.length > 1 ? ["Auto", ...labels] : [], (n) => {
      switching = true;
      hls.currentLevel = hls.levels.indexOf(rungs[n - 1]);
    });
  });
  hls.on(Hls.Events.AUDIO_TRACKS_UPDATED, () => {
    const labels = hls.audioTracks.map((track) => nameOf(track.name, track.lang));
    offer("language", labels, (n) => (hls.audioTrack = n));
  });
}

function addTrack(properties) {
  return video.appendChild(Object.assign(document.createElement("track"), properties));
}

function showCaptions(sources) {
  const tracks = () => [...video.querySelectorAll("[kind=subtitles]")];
  const described = [...sources.children].slice(tracks().length);
  for (const { dataset } of described) {
    const label = nameOf(dataset.label, dataset.language);
    addTrack({ kind: "subtitles", src: dataset.captions, srclang: dataset.language, label });
  }
  if (!described.length) return;
  // Forced captions translate what the sound does not say, so they show unless others are chosen.
  const show = (chosen) => {
    const shown = chosen ? chosen - 1 : [...sources.children].findIndex(({ dataset }) => "forced" in dataset);
    tracks().forEach(({ track }, n) => (track.mode = n === shown ? "showing" : "disabled"));
  };
  offer("captions", ["No captions", ...tracks().map((track) => track.label)], show);
  // A browser turns on a track of its own choice when tracks are added.
  video.textTracks.onchange = () => show(control("captions").selectedIndex);
  video.textTracks.onchange();
}

function follow() {
  const sources = document.querySelector("#sources");
  const { hls, file, poster, duration } = sources.dataset;
  if (player.hidden && (hls || file)) {
    player.hidden = false;
    if (hls && Hls.isSupported()) offerTracks(stream(video, hls, tell));
    else video.src = hls || file;
  }
  if (poster && !video.poster) video.poster = poster;
  if (sources.dataset.storyboard && !storyboard) {
    storyboard = addTrack({ kind: "metadata", src: sources.dataset.storyboard });
    storyboard.track.mode = "hidden";
  }
  plannedSeconds = Number(duration);
  showCaptions(sources);
  draw();
}

function draw() {
  seek.max = plannedSeconds || video.duration || 1;
  seek.value = video.currentTime;
  seek.ariaValueText = clock(video.currentTime);
  seek.style.setProperty("--played", `${(100 * video.currentTime) / seek.max}%`);
  player.querySelector(".time").textContent = `${clock(video.currentTime)} / ${clock(seek.max)}`;
  player.classList.toggle("playing", !video.paused);
  player.classList.toggle("waiting", (video.seeking || !video.paused) && video.readyState < video.HAVE_FUTURE_DATA);
  control("play").ariaLabel = video.paused ? "Play" : "Pause";
  control("play").classList.toggle("active", !video.paused);
  control("mute").ariaLabel = video.muted ? "Unmute" : "Mute";
  control("mute").classList.toggle("active", video.muted);
}

function showPreview(share) {
  const time = Math.min(Math.max(share, 0), 0.9999) * seek.max;
  const cue = [...(storyboard?.track.cues ?? [])].findLast((tile) => tile.startTime <= time);
  if (cue) {
    const [sheet, place] = cue.text.split("#xywh=");
    const [x, y, width, height] = place.split(",").map((number) => `${number}px`);
    const background = `url("${new URL(sheet, storyboard.src)}") -${x} -${y}`;
    Object.assign(preview.firstElementChild.style, { width, height, background });
  }
  preview.lastElementChild.textContent = clock(time);
  preview.style.left = `clamp(80px, ${100 * share}%, 100% - 80px)`;
  preview.hidden = false;
}

const toggle = () => (video.paused ? video.play() : video.pause());
video.onclick = control("play").onclick = toggle;
control("mute").onclick = () => (video.muted = !video.muted);
control("fullscreen").onclick = () => {
  if (document.fullscreenElement) document.exitFullscreen();
  else if (player.requestFullscreen) player.requestFullscreen();
  else video.webkitEnterFullscreen();
};
seek.oninput = () => {
  video.currentTime = seek.value;
  showPreview(seek.value / seek.max);
};
seek.onkeydown = (event) => {
  const step = { ArrowLeft: -5, ArrowRight: 5 }[event.key];
  if (!step && event.key !== " ") return;
  event.preventDefault();
  step ? (video.currentTime += step) : toggle();
};
seek.onpointermove = ({ offsetX }) => showPreview(offsetX / seek.clientWidth);
seek.onpointerleave = seek.onblur = () => (preview.hidden = true);
for (const type of ["timeupdate", "play", "pause", "volumechange", "durationchange", "seeking", "waiting", "canplay"]) {
  video.addEventListener(type, draw);
}
document.addEventListener("refreshed", follow);
follow();
