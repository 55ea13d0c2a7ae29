// Feeds a video element: with hls.js where it runs, and otherwise by the browser's own means.

import "../vendor/hls.min.js";

const LONGEST_WAIT_MS = 30_000; // The server answers within 25 s, whether it has the segment or not.
// Players load minutes ahead, which would have that much encoded for a viewer who soon leaves.
const UNENCODED_BUFFER_SECONDS = 30;
const ASKING_AGAIN_IS_USELESS = [403, 404, 410];

// A wait for the encoder is no sign of a slow network, and another rendition would need an encode
// of its own. So such a request is timed from its first byte, and the wait does not lower the quality.
class PatientLoader extends Hls.DefaultConfig.loader {
  load(context, config, callbacks) {
    super.load(context, config, callbacks);
    if (!context.url.includes("/watch/")) return;
    const { loading } = this.stats;
    Object.defineProperty(loading, "start", { get: () => loading.first || performance.now(), set() {} });
  }
}

// hls.js takes no rendition that is larger than the player. A larger one that needs no encode starts
// sooner and spares the workers, so this allows it. A slow network still gets a smaller one.
const allowing = (height) =>
  class extends Hls.DefaultConfig.capLevelController {
    getMaxLevel(highest) {
      return Math.max(super.getMaxLevel(highest), levelOf(this.hls, height));
    }
  };
const levelOf = (hls, height) => (height ? hls.levels.findIndex((level) => level.height === height) : -1);

// hls.js counts time from the first frame's decoding, which B-frames put before its showing. A seek
// would then show an earlier frame than its time, so this counts from the first frame's own timestamp.
const startingAt = (lead) =>
  class extends Hls.DefaultConfig.bufferController {
    onBufferAppending(event, data) {
      super.onBufferAppending(event, lead && data.offset !== undefined ? { ...data, offset: -lead } : data);
    }
  };

// AirPlay cannot send what a script feeds the element. Safari offers it if a second source has the
// stream's own URL, and switches to that one. Older Safari takes no second source, and plays HLS itself.
const HAS_AIRPLAY = "WebKitPlaybackTargetAvailabilityEvent" in window;
const usesHlsJs = () => Hls.isSupported() && (!HAS_AIRPLAY || "ManagedMediaSource" in window);

function offerAirPlay(video, url) {
  video.append(Object.assign(document.createElement("source"), { type: "application/x-mpegURL", src: url }));
  video.disableRemotePlayback = false;
}

// The code in a refusal's body, if it came from reelq.
function codeOf(request) {
  try {
    return JSON.parse(new TextDecoder().decode(request.response)).error.code;
  } catch {
    return null;
  }
}

export class Stream {
  hls = null;
  isOpen = false;
  isBroken = false; // Nothing more will load until it is opened again.
  failure = null; // The `url`, `status` and `code` of a request that failed, until data comes again.
  #video;
  #wantsToPlay = false;
  #playing = {}; // What it was last opened with.

  constructor(video) {
    this.#video = video;
    video.addEventListener("play", () => {
      this.#wantsToPlay = true;
      this.#loadAhead();
    });
    video.addEventListener("pause", () => (this.#wantsToPlay &&= Boolean(video.error)));
    video.addEventListener("webkitcurrentplaybacktargetiswirelesschanged", () => {
      if (video.webkitCurrentPlaybackTargetIsWireless) this.hls?.stopLoad();
      else if (this.hls) this.open(this.#playing);
    });
    video.addEventListener("loadeddata", () => (this.failure = null));
    video.addEventListener("error", () => {
      this.isBroken = true;
      this.failure = { url: this.hls ? null : video.src, isOfTheBrowser: true };
    });
  }

  // Opening it again keeps the place, and goes on playing if it was.
  open(playing) {
    const { hls, file, duration, ready, source, start } = playing;
    const video = this.#video;
    const newlyCut = source === this.#playing.source ? start - this.#playing.start : 0;
    const place = Math.max(0, video.currentTime - newlyCut);
    const position = place < duration ? place : 0; // It may have been trimmed or replaced.
    this.#playing = playing;
    this.hls?.destroy();
    this.hls = hls && usesHlsJs() ? this.#withHlsJs(hls, position, ready) : null;
    if (!this.hls) video.src = hls && video.canPlayType("application/vnd.apple.mpegurl") ? hls : (file ?? hls);
    this.isOpen = true;
    this.isBroken = false;
    if (position) video.currentTime = position;
    if (this.#wantsToPlay) video.play().catch(() => {});
  }

  close() {
    this.hls?.destroy();
    this.#video.removeAttribute("src");
    this.#video.load();
  }

  #withHlsJs(url, position, ready) {
    const hls = new Hls({
      enableWorker: false,
      startPosition: position,
      bufferController: startingAt(this.#playing.lead),
      capLevelToPlayerSize: true,
      capLevelController: allowing(ready),
      // A player that is only on a page should cost its site one segment, and no more encoding.
      maxMaxBufferLength: this.#wantsToPlay ? this.#bufferSeconds : 1,
      fLoader: PatientLoader,
      fragLoadPolicy: {
        default: { ...Hls.DefaultConfig.fragLoadPolicy.default, maxTimeToFirstByteMs: LONGEST_WAIT_MS },
      },
      // Captions come from track elements, which also serve profiles that have no HLS.
      subtitleTrackController: null,
      subtitleStreamController: null,
      timelineController: null,
    });
    hls.on(Hls.Events.MANIFEST_PARSED, () => {
      if (levelOf(hls, ready) >= 0) hls.startLevel = levelOf(hls, ready);
    });
    hls.on(Hls.Events.FRAG_LOADED, () => (this.failure = null));
    hls.on(Hls.Events.ERROR, (_, { type, fatal, response, frag, networkDetails }) => {
      const request = { url: frag?.url, status: response?.code, code: codeOf(networkDetails) };
      if (type === Hls.ErrorTypes.NETWORK_ERROR) this.failure = request;
      else if (fatal) this.failure = { isOfTheBrowser: true };
      if (fatal || ASKING_AGAIN_IS_USELESS.includes(response?.code)) {
        this.isBroken = true;
        hls.stopLoad();
      }
    });
    hls.loadSource(url);
    hls.attachMedia(this.#video);
    if (HAS_AIRPLAY) offerAirPlay(this.#video, url);
    return hls;
  }

  #loadAhead() {
    if (this.hls) this.hls.config.maxMaxBufferLength = this.#bufferSeconds;
  }

  get #bufferSeconds() {
    return this.#playing.whole ? Hls.DefaultConfig.maxMaxBufferLength : UNENCODED_BUFFER_SECONDS;
  }
}
