// Notices when a player has run dry, has the viewer told why, and gets it going again.

import { causeOf, fetchSource, isForGood } from "./trouble.js";

const LOOK_MS = 500;
const SLOW_MS = 4000; // A shorter wait gets only the spinner.
const LONGEST_PAUSE_MS = 8000; // Between tries.

export class Watchdog {
  #player;
  #lastWell = performance.now();
  #nextTry = 0;
  #pause = LOOK_MS;
  #wasAway = false; // At the last try, the service had no video to give.
  #openings = 0; // Since it last had data.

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

  // What is buffered plays on through any trouble, so the viewer is told only when that runs out.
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
    // One fresh start explains most failures away, such as a link that has since been renewed.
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
