// Decides which captions show: the viewer's choice, or else the embedding site's, or else the forced track.

import { recall, remember } from "./memory.js";
import { offer } from "./menus.js";
import { setTrack } from "./tracks.js";

const OFF = "off";
const ON = "on"; // In whichever language suits the viewer best.

export class Captions {
  #player;
  #video;
  #all = [];
  #wish; // OFF, ON, a language's tag or a track's label

  constructor(player, video, asked) {
    this.#player = player;
    this.#video = video;
    this.#wish = asked ?? recall("captions") ?? OFF;
    // Browsers enable a track by themselves when tracks are added, so apply our choice again.
    video.textTracks.addEventListener("addtrack", () => setTimeout(() => this.#show()));
    // Handle the captions toggle here. Media Chrome knows nothing of forced captions, or of Safari's duplicate tracks.
    const toggle = (event) => {
      event.stopPropagation();
      this.#choose(this.#wanted() ? OFF : this.#mostSuitable()?.label);
    };
    player.addEventListener("mediatogglesubtitlesrequest", (event) => player.isConnected && toggle(event), true);
  }

  update(captions) {
    const chosen = this.#labelled(this.#wish); // Follow the chosen track by name, because correcting it changes its label.
    this.#wish = captions.find(({ name }) => name === chosen?.name)?.label ?? this.#wish;
    const gone = this.#all.filter(({ name }) => !captions.some((other) => other.name === name));
    gone.forEach(({ name }) => setTrack(this.#video, name, null));
    this.#all = captions.map((each) => {
      const properties = { kind: "subtitles", srclang: each.language, label: each.label };
      return { ...each, element: setTrack(this.#video, each.name, each.url, properties) };
    });
    this.#show();
  }

  // The tracks for the menu. Forced captions, which translate foreign speech or signs, are left out: they show under "Off".
  #choices() {
    return this.#all.filter(({ forced }) => !forced);
  }

  #inLanguage(tag) {
    const main = (language) => language.toLowerCase().split("-")[0];
    const choices = this.#choices();
    return (
      choices.find(({ language }) => language.toLowerCase() === tag.toLowerCase()) ??
      choices.find(({ language }) => main(language) === main(tag))
    );
  }

  #labelled(label) {
    return this.#choices().find((each) => each.label === label);
  }

  #mostSuitable() {
    const inLanguages = navigator.languages.map((tag) => this.#inLanguage(tag));
    return this.#labelled(recall("last-captions")) ?? inLanguages.find(Boolean) ?? this.#choices()[0];
  }

  #wanted() {
    if (this.#wish === OFF) return undefined;
    return this.#wish === ON ? this.#mostSuitable() : (this.#labelled(this.#wish) ?? this.#inLanguage(this.#wish));
  }

  #choose(wish) {
    if (!wish) return;
    this.#wish = wish;
    remember("captions", wish);
    if (wish !== OFF) remember("last-captions", wish);
    this.#show();
  }

  #show() {
    const [choices, wanted] = [this.#choices(), this.#wanted()];
    const shown = wanted ?? this.#all.find(({ forced }) => forced);
    for (const track of this.#video.textTracks) {
      if (["subtitles", "captions"].includes(track.kind)) track.mode = track === shown?.element.track ? "showing" : "disabled";
    }
    const labels = choices.map(({ label }) => label);
    offer(this.#player, "captions", ["Off", ...labels], choices.indexOf(wanted) + 1, (n) => this.#choose(labels[n - 1] ?? OFF));
    this.#player.querySelector("media-captions-button").hidden = !choices.length;
  }
}
