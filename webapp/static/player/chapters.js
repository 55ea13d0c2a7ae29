// Chapters divide the position bar, and have a menu.

import { offer } from "./menus.js";
import { setTrack } from "./tracks.js";

export function showChapters(player, video, url) {
  const element = setTrack(video, "chapters", url, { kind: "chapters" });
  if (!element) return offer(player, "chapters", []);
  const list = () => {
    const cues = [...(element.track.cues ?? [])];
    const current = cues.findLastIndex((cue) => cue.startTime <= video.currentTime);
    const titles = cues.map((cue) => cue.getCueAsHTML().textContent);
    offer(player, "chapters", titles, current, (chosen) => (video.currentTime = cues[chosen].startTime));
  };
  element.track.mode = "hidden";
  element.oncuechange = list;
  element.onload = () => {
    list();
    video.textTracks.dispatchEvent(new Event("change")); // Media Chrome then reads the cues again.
  };
}
