// Feeds a video element: with hls.js where it runs, and otherwise by the browser's own means.

import "../vendor/hls.min.js";

const LONGEST_WAIT_MS = 30_000; // The server answers within 25 s, whether it has the segment or not.
const ASKING_AGAIN_IS_USELESS = [403, 404, 410];

// A wait for the encoder is no sign of a slow network, and a lower rung would come no sooner. So
// such a request is timed from its first byte, and the wait does not lower the quality.
class PatientLoader extends Hls.DefaultConfig.loader {
  load(context, config, callbacks) {
    super.load(context, config, callbacks);
    if (!context.url.includes("/watch/")) return;
    const { loading } = this.stats;
    Object.defineProperty(loading, "start", { get: () => loading.first || performance.now(), set() {} });
  }
}

export class Stream {
  hls = null;
  isOpen = false;
  isBroken = false; // Nothing more will load until it is opened again.
  failure = null; // The `url` and `status` of a request that failed, until data comes again.
  #video;
  #wantsToPlay = false;

  constructor(video) {
    this.#video = video;
    video.addEventListener("play", () => {
      this.#wantsToPlay = true;
      this.#loadAhead();
    });
    video.addEventListener("pause", () => (this.#wantsToPlay &&= Boolean(video.error)));
    video.addEventListener("loadeddata", () => (this.failure = null));
    video.addEventListener("error", () => {
      this.isBroken = true;
      this.failure = { url: this.hls ? null : video.src, isOfTheBrowser: true };
    });
  }

  // Opening it again keeps the place, and goes on playing if it was.
  open({ hls, file, duration }) {
    const video = this.#video;
    const position = video.currentTime < duration ? video.currentTime : 0; // It may have been replaced.
    this.hls?.destroy();
    this.hls = hls && Hls.isSupported() ? this.#withHlsJs(hls, position) : null;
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

  #withHlsJs(url, position) {
    const hls = new Hls({
      enableWorker: false,
      startPosition: position,
      capLevelToPlayerSize: true,
      // A player that is only on a page should cost its site one segment, and no more encoding.
      maxMaxBufferLength: this.#wantsToPlay ? Hls.DefaultConfig.maxMaxBufferLength : 1,
      fLoader: PatientLoader,
      fragLoadPolicy: {
        default: { ...Hls.DefaultConfig.fragLoadPolicy.default, maxTimeToFirstByteMs: LONGEST_WAIT_MS },
      },
      // Captions come from track elements, which also serve profiles that have no HLS.
      subtitleTrackController: null,
      subtitleStreamController: null,
      timelineController: null,
    });
    hls.on(Hls.Events.FRAG_LOADED, () => (this.failure = null));
    hls.on(Hls.Events.ERROR, (_, { type, fatal, response, frag }) => {
      if (type === Hls.ErrorTypes.NETWORK_ERROR) this.failure = { url: frag?.url, status: response?.code };
      else if (fatal) this.failure = { isOfTheBrowser: true };
      if (fatal || ASKING_AGAIN_IS_USELESS.includes(response?.code)) {
        this.isBroken = true;
        hls.stopLoad();
      }
    });
    hls.loadSource(url);
    hls.attachMedia(this.#video);
    return hls;
  }

  #loadAhead() {
    if (this.hls) this.hls.config.maxMaxBufferLength = Hls.DefaultConfig.maxMaxBufferLength;
  }
}
