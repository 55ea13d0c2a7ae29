// Uploads one file with tus, so that a lost connection or a reload loses nothing.

import { ROOT } from "../api.js";
import { refresh } from "../live.js";
import "../vendor/tus.min.js";
import { askOtherTabs, discard, hideRowOf, noteAsWaiting, ownUploads } from "./earlier.js";
import { fingerprint } from "./fingerprint.js";
import { Row, tellOfUpload } from "./tray.js";

const RETRY_DELAYS = [500, 1000, 2000, ...Array(1200).fill(3000)]; // An hour in all.
const WORTH_WAITING_FOR = [0, 401, 409, 429, 502, 503, 504];

const statusOf = (error) => error.originalResponse?.getStatus() ?? 0;

function reasonOf(error) {
  if (statusOf(error) === 401) return "You have been signed out.";
  try {
    return JSON.parse(error.originalResponse.getBody()).error.message;
  } catch {
    return "reelq cannot be reached.";
  }
}

export class Transfer {
  #file;
  #path;
  #fingerprint;
  #upload;
  #row;
  #note = "";
  #end = () => {};
  #endWaiting;
  isOver = false;

  // `order` has either the `profile` for a new video, or `replaces` with the id of the video to replace.
  constructor({ file, path }, order) {
    [this.#file, this.#path] = [file, path];
    this.#row = new Row(path, "Waiting", () => this.#cancel());
    this.#upload = new tus.Upload(file, {
      endpoint: `${ROOT}api/uploads`,
      metadata: { filename: file.name, ...order },
      fingerprint: async () => this.#fingerprint,
      retryDelays: RETRY_DELAYS,
      removeFingerprintOnSuccess: true,
      onUploadUrlAvailable: () => this.#endWaiting(),
      onShouldRetry: (error) => this.#waitsOut(error),
      onProgress: (sent, total) => {
        const share = sent / (total || 1);
        this.#row.say(`${Math.floor(100 * share)}% of ${(total / 1e6).toFixed(1)} MB${this.#note}`, { share });
      },
      onError: (error) => this.#fail(reasonOf(error)),
      onSuccess: ({ lastResponse }) => {
        this.#row.remove();
        tellOfUpload(path, lastResponse.getHeader("Reelq-Video-Id"));
        this.#finish();
        refresh();
      },
    });
    this.#endWaiting = noteAsWaiting(path, this.#upload.options.metadata);
  }

  // Computes the file's fingerprint, and ends this transfer if one of `others` already has the same file.
  async identify(others) {
    try {
      this.#fingerprint = `${await fingerprint(this.#file, this.#path)} ${this.#upload.options.metadata.replaces ?? ""}`;
    } catch {
      return this.#giveUpOnTheFile();
    }
    if ([...others].some((other) => other !== this && !other.isOver && other.#fingerprint === this.#fingerprint)) {
      this.#row.remove();
      this.#finish();
    }
  }

  // Runs the upload. Resolves when it has succeeded, failed or been cancelled.
  async run() {
    const ended = new Promise((resolve) => (this.#end = resolve));
    const [earlier] = await this.#upload.findPreviousUploads();
    const runsElsewhere = earlier && (await askOtherTabs())(earlier);
    if (this.isOver) return;
    if (runsElsewhere) return this.#fail("Another tab is already uploading this file.");
    if (earlier) this.#takeOver(earlier);
    ownUploads.add(this.#upload);
    this.#upload.start();
    return ended;
  }

  // Resumes an interrupted upload. If the profile differs, starts again, because an upload's profile cannot change.
  #takeOver(earlier) {
    const { profile } = this.#upload.options.metadata;
    hideRowOf(earlier);
    if (earlier.metadata.profile === profile) return this.#upload.resumeFromPreviousUpload(earlier);
    this.#note = `. Started again, as the profile is now ${profile} and not ${earlier.metadata.profile}.`;
    discard(earlier);
  }

  #waitsOut(error) {
    const status = statusOf(error);
    if (!WORTH_WAITING_FOR.includes(status) || error.originalResponse?.getBody().includes("wrong_state")) return false;
    this.#row.say(`${reasonOf(error)} ${status === 401 ? "Sign in to go on." : "Trying again…"}`);
    // An unreadable file fails just like a network error, so test whether the file can still be read.
    if (!status) this.#file.slice(0, 1).arrayBuffer().catch(() => this.#giveUpOnTheFile());
    return true;
  }

  #giveUpOnTheFile() {
    this.#upload.abort(true).catch(() => {});
    this.#fail("The file cannot be read. It may have been moved or changed since it was chosen.");
  }

  #fail(reason) {
    this.#row.say(reason, { button: "Dismiss" });
    this.#finish();
  }

  #cancel() {
    if (!this.isOver) this.#upload.abort(true).catch(() => {});
    this.#finish();
  }

  #finish() {
    this.isOver = true;
    this.#endWaiting();
    ownUploads.delete(this.#upload);
    this.#end();
  }
}
