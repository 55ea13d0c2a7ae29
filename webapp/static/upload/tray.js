// The list of uploads. It is one element, which moves to each page that the user opens.

import { ROOT } from "../api.js";
import { linkTo, make } from "../buttons.js";

const list = document.querySelector("#uploads");
const template = document.querySelector("#upload").content.firstElementChild;

export const dismissAll = () => list.querySelectorAll("button").forEach((button) => button.click());

document.addEventListener("turbo:render", () => {
  const place = document.querySelector("#uploads");
  if (place !== list) place?.replaceWith(list);
});

let done = null; // The single row that sums up all successful uploads.

// Shows a finished upload in the list, because the video's card may not be visible, as during a search or on another page.
export function tellOfUpload(name, videoId) {
  const count = (done?.count ?? 0) + 1;
  done?.row.remove();
  const row = new Row(count > 1 ? `${count} videos` : name, "", () => (done = null));
  row.say("Uploaded. ", { button: "Dismiss", link: count > 1 ? make("a", { href: ROOT, textContent: "Show them" }) : linkTo(videoId, "Open it") });
  done = { row, count, videoId };
}

document.addEventListener("reelq:refresh", () => {
  if (!done || !document.getElementById(`video-${done.videoId}`)) return;
  done.row.remove();
  done = null;
});

export class Row {
  #element = template.cloneNode(true);

  constructor(name, text, onDismiss = () => {}) {
    this.#element.querySelector("strong").textContent = name;
    this.#element.querySelector("button").onclick = () => {
      this.remove();
      onDismiss();
    };
    this.say(text);
    list.append(this.#element);
  }

  // Updates the row. `button` is the button's label, or null to hide it. `share`, from 0 to 1, shows a progress bar.
  say(text, { button = "Cancel", share = null, link = "" } = {}) {
    this.#element.querySelector("span").replaceChildren(text, link);
    Object.assign(this.#element.querySelector("button"), { textContent: button, hidden: !button });
    const bar = this.#element.querySelector("progress");
    if (share !== null) bar.value = share;
    bar.hidden = share === null;
  }

  remove() {
    this.#element.remove();
  }
}
