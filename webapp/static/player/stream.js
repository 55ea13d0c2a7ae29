// Loads media into a video element: with hls.js where it is supported, and natively elsewhere.

import "../vendor/hls.min.js";

const LONGEST_WAIT_MS = 30_000; // The server answers within 25 s, whether it has the segment or not.
// The buffer limit for a partly encoded video. hls.js would buffer minutes ahead, all encoded for a viewer who may soon leave.
const UNENCODED_BUFFER_SECONDS = 30;
const ASKING_AGAIN_IS_USELESS = [403, 404, 410];

class SegmentLoader extends Hls.DefaultConfig.loader {
  load(context, config, callbacks) {
    // When a new request replaces an init segment's, hls.js 1.7 answers the abort by aborting the new request too. If a round trip
    // takes over 100 ms, that repeats for ever. So hls.js is not told when an init segment is aborted.
    super.load(context, config, context.frag.sn === "initSegment" ? { ...callbacks, onAbort: null } : callbacks);
    if (!context.url.includes("/watch/")) return;
    // Time an on-demand segment from its first byte, so that waiting for the encoder does not lower the bandwidth estimate.
    // Switching down would not help, because the lower rendition would need an encode too.
    const { loading } = this.stats;
    Object.defineProperty(loading, "start", { get: () => loading.first || performance.now(), set() {} });
  }
}

// Raises hls.js's cap at the player's size to include the rendition of this height, which needs no encode and therefore starts
// sooner and spares the workers. A slow network still gets a smaller rendition.
const allowing = (height) =>
  class extends Hls.DefaultConfig.capLevelController {
    getMaxLevel(highest) {
      return Math.max(super.getMaxLevel(highest), levelOf(this.hls, height));
    }
  };
const levelOf = (hls, height) => (height ? hls.levels.findIndex((level) => level.height === height) : -1);

// Makes the first frame's PTS time zero. hls.js uses the first DTS, which is earlier when there are B-frames, so a seek would
// show a frame from before the requested time.
const startingAt = (lead) =>
  class extends Hls.DefaultConfig.bufferController {
    onBufferAppending(event, data) {
      super.onBufferAppending(event, lead && data.offset !== undefined ? { ...data, offset: -lead } : data);
    }
  };

// AirPlay cannot play from Media Source Extensions. Safari offers AirPlay if a second <source> has the playlist's URL, and
// switches to that source. Older Safari cannot do this, so it plays HLS natively.
const HAS_AIRPLAY = "WebKitPlaybackTargetAvailabilityEvent" in window;
const usesHlsJs = () => Hls.isSupported() && (!HAS_AIRPLAY || "ManagedMediaSource" in window);

function offerAirPlay(video, url) {
  video.append(Object.assign(document.createElement("source"), { type: "application/x-mpegURL", src: url }));
  video.disableRemotePlayback = false;
}

// The error code in a failed request's body, or null if the body is not a reelq error.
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
  isBroken = false; // After a fatal error, nothing loads until the next `open`.
  failure = null; // The `url`, `status` and `code` of the last failed request. Cleared when data arrives.
  #video;
  #wantsToPlay = false;
  #playing = {}; // The argument of the last `open`.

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

  // Loads a source. Reopening keeps the position, and resumes if the video was playing.
  open(playing) {
    const { hls, file, duration, ready, source, start } = playing;
    const video = this.#video;
    const newlyCut = source === this.#playing.source ? start - this.#playing.start : 0;
    const place = Math.max(0, video.currentTime - newlyCut);
    const position = place < duration ? place : 0; // A trim or replacement may have made the video shorter.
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
      // Until Play is pressed, load only one segment, so that a page view costs little bandwidth and no further encoding.
      maxMaxBufferLength: this.#wantsToPlay ? this.#bufferSeconds : 1,
      fLoader: SegmentLoader,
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
    hls.on(Hls.Events.ERROR, (_, { type, details, fatal, response, frag, networkDetails }) => {
      if (details === Hls.ErrorDetails.INTERNAL_ABORTED) return; // A seek or a change of quality dropped the request.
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
