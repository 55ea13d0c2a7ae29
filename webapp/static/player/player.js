// <reelq-player> plays what its `source` attribute describes, and follows changes to that attribute. When playback stalls, the
// player fetches `source-url` to learn why, tells the viewer, and resumes once it can.

import "../vendor/media-chrome.js";
import { Captions } from "./captions.js";
import { showChapters } from "./chapters.js";
import { offerChoices } from "./choices.js";
import { keepCaptionsClear } from "./clearance.js";
import { recall, remember } from "./memory.js";
import { closeAfterAChoice } from "./menus.js";
import { Reports } from "./reports.js";
import { Stream } from "./stream.js";
import { setTrack } from "./tracks.js";
import { wordsFor } from "./trouble.js";
import { Watchdog } from "./watchdog.js";

class Player extends HTMLElement {
  static observedAttributes = ["source"];
  video;
  source = {};
  problem = null;
  stream;
  #captions;
  #reports;
  #output; // The id of the output that the stream has open.

  connectedCallback() {
    customElements.upgrade(this);
    const video = (this.video = this.querySelector("video"));
    this.stream = new Stream(video);
    this.#captions = new Captions(this, video, this.getAttribute("captions"));
    this.#reports = new Reports(this);
    // Media Chrome omits the empty alt text that marks this image as decorative.
    this.querySelector("media-preview-thumbnail").shadowRoot.querySelector("img").alt = "";
    // In a sandboxed iframe every URL is cross-origin, and text tracks load only with CORS.
    if (origin === "null") video.crossOrigin = "anonymous";
    // The big Play button disappears once pressed, and the keys work only while the player has the focus.
    this.querySelector(".start").addEventListener("mediaplayrequest", () => video.focus({ preventScroll: true }));
    // The poster would otherwise cover the picture until the video has played.
    video.addEventListener("seeked", () => (this.querySelector("[slot=poster]").hidden = true));
    closeAfterAChoice(this);
    keepCaptionsClear(this, video);
    video.currentTime = Number(this.getAttribute("start"));
    video.playbackRate = video.defaultPlaybackRate = Number(recall("speed")) || 1;
    this.addEventListener("mediaplaybackraterequest", ({ detail }) => {
      remember("speed", (video.defaultPlaybackRate = detail));
    });
    video.addEventListener("canplay", () => this.tell(null));
    this.show(JSON.parse(this.getAttribute("source")));
    new Watchdog(this).run();
  }

  disconnectedCallback() {
    this.stream.close();
  }

  attributeChangedCallback(_, old, text) {
    if (this.stream && text !== old) this.show(JSON.parse(text));
  }

  // Starts playing, muted if the browser blocks autoplay with sound.
  async #autoplay() {
    try {
      await this.video.play();
    } catch (error) {
      if (error.name !== "NotAllowedError") return;
      this.video.muted = true;
      this.video.play().catch(() => {});
    }
  }

  show(source) {
    if (source.error) return this.stream.isOpen || this.tell(source.error.code);
    const { video } = this;
    const isNewOutput = this.stream.isOpen && source.output !== this.#output;
    this.source = source;
    this.dataset.kind = source.kind;
    this.style.setProperty("--shape", source.shape?.join("/") ?? null);
    this.querySelector("media-controller").defaultDuration = source.duration;
    for (const image of this.querySelectorAll("img")) {
      const url = source.kind === "gif" ? source.file : source.poster;
      if (url && image.getAttribute("src") !== url) image.src = url;
    }
    if (source.kind === "download" || source.kind === "gif") {
      video.pause();
      this.querySelector(".download a").href = `${source.file}?download`;
      return this.tell(null);
    }
    this.#captions.update(source.captions);
    showChapters(this, video, source.chapters);
    const storyboard = setTrack(video, "storyboard", source.storyboard, { kind: "metadata", label: "thumbnails" });
    if (storyboard) storyboard.track.mode = "hidden";
    if (!this.stream.isOpen) {
      this.tell(null);
      this.open();
      if (this.hasAttribute("autoplay")) this.#autoplay();
    } else if (isNewOutput && video.paused) {
      this.open(); // Switch only while paused. A viewer who is watching stays on the old output.
    }
  }

  open() {
    this.#output = this.source.output;
    this.#reports.follow(this.#output);
    this.stream.open(this.source);
    offerChoices(this, this.video, this.stream.hls);
  }

  tell(problem) {
    if (problem === this.problem) return;
    this.problem = problem;
    const message = problem && wordsFor(problem);
    Object.assign(this.querySelector(".problem"), { textContent: message, hidden: !problem });
    if (problem) this.dispatchEvent(new Event("problem"));
  }
}

customElements.define("reelq-player", Player);
