// The list of uploads. It is one element, which moves to each page that the user opens.

const list = document.querySelector("#uploads");
const template = document.querySelector("#upload").content.firstElementChild;

document.addEventListener("turbo:render", () => {
  const place = document.querySelector("#uploads");
  if (place !== list) place?.replaceWith(list);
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

  // `button` is its label, or null for none. `share` shows a progress bar.
  say(text, { button = "Cancel", share = null } = {}) {
    this.#element.querySelector("span").textContent = text;
    Object.assign(this.#element.querySelector("button"), { textContent: button, hidden: !button });
    const bar = this.#element.querySelector("progress");
    if (share !== null) bar.value = share;
    bar.hidden = share === null;
  }

  remove() {
    this.#element.remove();
  }
}
