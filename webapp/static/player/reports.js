// Reports the watched ranges, startup time and stalls to reelq. Nothing is stored in the browser.

const FIRST_MS = 1000;
const EVERY_MS = 15_000;
const MOST_PARTS = 200;
const seconds = (since) => (performance.now() - since) / 1000;
const rounded = (value) => Math.round(1000 * value) / 1000;

export class Reports {
  #player;
  // crypto.randomUUID exists only over TLS and on loopback.
  #view = crypto.getRandomValues(new Uint32Array(3)).join("-");
  #unsent = { watched: [], stalled: 0 };
  #continued = false;
  #askedAt = null; // When Play was first pressed.
  #hasStarted = false;
  #stalledAt = null;
  #position = null; // The time up to which playback has been recorded. Null during a seek.
  #output;
  #timer = null;

  constructor(player) {
    this.#player = player;
    const { video } = player;
    const on = (events, act) => events.split(" ").forEach((event) => video.addEventListener(event, act));
    on("play", () => (this.#askedAt ??= performance.now()));
    on("playing", () => this.#start());
    on("waiting", () => (this.#stalledAt ??= this.#hasStarted && !video.seeking ? performance.now() : null));
    on("playing pause seeking", () => this.#endStall());
    on("seeking emptied", () => (this.#position = null));
    on("seeked", () => (this.#position = video.currentTime));
    on("timeupdate", () => this.#advance());
    on("pause", () => (this.#hasStarted ? this.#send() : (this.#askedAt = null)));
    addEventListener("pagehide", () => this.#send());
    document.addEventListener("visibilitychange", () => document.hidden && this.#send());
  }

  // Flushes the report when the output changes. Times are relative to one output, so a report must not span two.
  follow(output) {
    this.#send();
    this.#output = output;
  }

  #start() {
    this.#position ??= this.#player.video.currentTime;
    if (this.#hasStarted) return;
    this.#hasStarted = true;
    this.#unsent.startup = rounded(seconds(this.#askedAt ?? performance.now()));
    this.#timer = setTimeout(() => this.#send(), FIRST_MS);
  }

  #endStall() {
    if (this.#stalledAt !== null) this.#unsent.stalled += seconds(this.#stalledAt);
    this.#stalledAt = null;
  }

  #advance() {
    const { currentTime, seeking } = this.#player.video;
    if (seeking || this.#position === null || currentTime <= this.#position) return;
    const last = this.#unsent.watched.at(-1);
    if (last?.[1] === this.#position) last[1] = currentTime;
    else this.#unsent.watched.push([this.#position, currentTime]);
    this.#position = currentTime;
    this.#timer ??= setTimeout(() => this.#send(), EVERY_MS);
  }

  async #send() {
    const url = this.#player.source.reports;
    if (!(url && this.#hasStarted)) return;
    this.#advance();
    if (this.#stalledAt !== null) {
      this.#endStall();
      this.#stalledAt = performance.now();
    }
    clearTimeout(this.#timer);
    const [report, output, continued] = [this.#unsent, this.#output, this.#continued];
    [this.#unsent, this.#timer] = [{ watched: [], stalled: 0 }, null];
    if (continued && !report.watched.length && !report.stalled) return;
    this.#continued = true;
    const watched = report.watched.slice(-MOST_PARTS).map((part) => part.map(rounded));
    const body = JSON.stringify({ ...report, watched, view: this.#view, output, continued });
    const reply = await fetch(url, { method: "POST", body, keepalive: true, credentials: "omit" }).catch(() => null);
    if ((reply && reply.status < 500) || output !== this.#output) return;
    // reelq is unreachable or failing, so merge this report into the next one.
    this.#continued = continued;
    this.#unsent = { ...report, watched: [...report.watched, ...this.#unsent.watched], stalled: report.stalled + this.#unsent.stalled };
  }
}
