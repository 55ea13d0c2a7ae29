// Detects stalled playback, tells the viewer why, and retries with backoff.

import { causeOf, fetchSource, isForGood } from "./trouble.js";

const LOOK_MS = 500;
const SLOW_MS = 4000; // A shorter wait gets only the spinner.
const LONGEST_PAUSE_MS = 8000; // Between tries.

export class Watchdog {
  #player;
  #lastWell = performance.now();
  #nextTry = 0;
  #pause = LOOK_MS;
  #wasAway = false; // Whether the last fetch of `source-url` gave an error.
  #openings = 0; // How often the stream has been reopened during this stall.

  constructor(player) {
    this.#player = player;
  }

  async run() {
    const tryAtOnce = () => (this.#nextTry = 0);
    addEventListener("online", tryAtOnce);
    while (this.#player.isConnected) {
      await this.#look();
      await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
    }
    removeEventListener("online", tryAtOnce);
  }

  // Whether playback has run out of data. Buffered video plays on through an error, so the viewer is told only then.
  #isDry() {
    const { video, stream, problem } = this.#player;
    if (!stream.isOpen) return Boolean(problem);
    const needsData = !video.paused || video.seeking || stream.failure;
    return Boolean(video.error || (needsData && !video.ended && video.readyState < video.HAVE_FUTURE_DATA));
  }

  async #look() {
    const { stream, problem } = this.#player;
    const now = performance.now();
    if (!this.#isDry()) {
      [this.#lastWell, this.#nextTry, this.#pause] = [now, 0, LOOK_MS];
      [this.#wasAway, this.#openings] = [false, 0];
    } else if (now >= this.#nextTry && (problem || stream.failure || now - this.#lastWell > SLOW_MS)) {
      await this.#mend();
      this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
      this.#nextTry = isForGood(this.#player.problem) ? Infinity : performance.now() + this.#pause;
    }
  }

  async #mend() {
    const player = this.#player;
    const { failure, isBroken, isOpen } = player.stream;
    const source = await fetchSource(player.getAttribute("source-url"));
    const needsOpening = isOpen && !source.error && (isBroken || this.#wasAway);
    // Reopening the stream fixes most failures, such as a link that has since been renewed, so try that once before diagnosing.
    const deservesBlame = failure && !source.error && (!needsOpening || this.#openings > 0);
    const problem = deservesBlame ? await causeOf(failure) : source.error?.code;
    this.#wasAway = Boolean(source.error);
    if (!player.isConnected) return;
    player.show(source);
    if (!isOpen || !this.#isDry()) return;
    player.tell(problem ?? null);
    if (needsOpening) {
      this.#openings += 1;
      player.open();
    }
  }
}
