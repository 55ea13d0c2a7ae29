// Plays HLS with hls.js, waits for segments that are still being encoded, and outlasts faults.

const RETRY_MS = 2000;
const LONGEST_WAIT_MS = 30_000; // The server answers within 25 s, whether it has the segment or not.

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

// Resolves to null if the playlist loads, and otherwise to words for the viewer.
async function problemWith(url) {
  const response = await fetch(url, { cache: "no-store" }).catch(() => null);
  if (response?.ok) return null;
  const body = await response?.json().catch(() => null);
  return body?.error?.message ?? "The video cannot be reached. Trying again…";
}

// `tell` gets the words for a problem, and null once it is over.
export function stream(video, url, tell) {
  // Captions come from track elements, which also serve profiles that have no HLS.
  const hls = new Hls({
    enableWorker: false,
    startPosition: 0,
    capLevelToPlayerSize: true,
    fLoader: PatientLoader,
    fragLoadPolicy: {
      default: { ...Hls.DefaultConfig.fragLoadPolicy.default, maxTimeToFirstByteMs: LONGEST_WAIT_MS },
    },
    subtitleTrackController: null,
    subtitleStreamController: null,
    timelineController: null,
  });

  let isRecovering = false;
  async function reloadInPlace() {
    if (isRecovering) return;
    isRecovering = true;
    hls.stopLoad();
    for (let problem = true; problem; tell(problem)) {
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      problem = await problemWith(url);
    }
    const { currentTime, paused, playbackRate } = video;
    hls.config.startPosition = currentTime;
    hls.detachMedia();
    hls.loadSource(url);
    hls.attachMedia(video);
    video.defaultPlaybackRate = playbackRate;
    if (!paused) video.addEventListener("canplay", () => video.play(), { once: true });
    isRecovering = false;
  }

  // The video is gone or its playlist is out of date, so asking for the segment again is of no use.
  const isFinal = (response) => [404, 410].includes(response?.code);
  hls.on(Hls.Events.ERROR, (_, { fatal, response }) => (fatal || isFinal(response)) && reloadInPlace());
  hls.loadSource(url);
  hls.attachMedia(video);
  return hls;
}
