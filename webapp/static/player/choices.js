// The menus for quality and audio language.

import { recall, remember } from "./memory.js";
import { offer } from "./menus.js";

export function offerChoices(player, video, hls) {
  if (hls) {
    hls.on(Hls.Events.MANIFEST_PARSED, () => offerQuality(player, video, hls));
    hls.on(Hls.Events.AUDIO_TRACKS_UPDATED, () => {
      const tracks = hls.audioTracks.map(({ name, lang }) => ({ label: name, language: lang }));
      offerLanguages(player, tracks, (chosen) => (hls.audioTrack = chosen));
    });
  } else if (video.audioTracks) {
    // Safari's native HLS exposes the audio tracks, but not the renditions.
    video.audioTracks.onaddtrack = () => {
      const tracks = [...video.audioTracks];
      offerLanguages(player, tracks, (chosen) => tracks.forEach((track, n) => (track.enabled = n === chosen)));
    };
  }
}

function offerQuality(player, video, hls) {
  // If there are ladders in two codecs, offer the one that hls.js has chosen for this browser.
  const codec = hls.levels[hls.firstAutoLevel].codecSet;
  const rungs = hls.levels.filter((level) => level.height && level.codecSet === codec).reverse();
  const labels = rungs.length > 1 ? ["Auto", ...rungs.map((rung) => `${Math.min(rung.width, rung.height)}p`)] : [];
  const levelOf = (chosen) => hls.levels.indexOf(rungs[chosen - 1]);
  const remembered = Math.max(labels.indexOf(recall("quality")), 0);
  if (remembered) hls.startLevel = hls.loadLevel = levelOf(remembered);

  let isSwitching = false;
  offer(player, "quality", labels, remembered, (chosen) => {
    remember("quality", labels[chosen]);
    isSwitching = true;
    hls.currentLevel = levelOf(chosen);
  });
  // Seek in place to flush the decoder. The browser would otherwise play the old rendition up to its next keyframe.
  hls.on(Hls.Events.FRAG_BUFFERED, (_, { frag }) => {
    if (!isSwitching || frag.type !== "main" || frag.sn === "initSegment") return;
    isSwitching = false;
    video.currentTime += 0;
  });
}

function offerLanguages(player, tracks, play) {
  const remembered = Math.max(tracks.findIndex(({ language }) => language === recall("language")), 0);
  if (remembered) play(remembered);
  offer(player, "language", tracks.map(({ label }) => label), remembered, (chosen) => {
    remember("language", tracks[chosen].language);
    play(chosen);
  });
}
