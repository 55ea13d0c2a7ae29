// Moves captions above the controls while the controls are visible. Cues with an explicit position are not moved.

const CAN_STYLE_THEM = CSS.supports("selector(::-webkit-media-text-track-container)");
const lifted = new WeakSet();

export function keepCaptionsClear(player, video) {
  const controller = player.querySelector("media-controller");
  const update = () => {
    const showing = [...video.textTracks].filter(({ mode }) => mode === "showing");
    const cues = showing.flatMap(({ activeCues }) => [...(activeCues ?? [])]);
    const areAtTheBottom = cues.every((cue) => cue.line === "auto" || lifted.has(cue));
    const hasControls = video.paused || !controller.hasAttribute("userinactive");
    const height = areAtTheBottom && hasControls ? player.querySelector(".controls").offsetHeight : 0;
    if (CAN_STYLE_THEM) player.style.setProperty("--lift", `${-height}px`);
    else if (areAtTheBottom) cues.forEach((cue) => lift(cue, height / video.offsetHeight));
  };
  for (const type of ["cuechange", "play", "pause"]) video.addEventListener(type, update, true);
  controller.addEventListener("userinactivechange", update);
}

// Firefox has no selector for captions, but it can place a cue by its lower edge.
function lift(cue, share) {
  lifted.add(cue);
  Object.assign(cue, { snapToLines: !share, lineAlign: share ? "end" : "start", line: share ? 100 - 100 * share : "auto" });
}
