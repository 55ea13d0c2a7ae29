// Selecting many videos in the library, and acting on them.

import { call, ROOT } from "./api.js";
import { act } from "./buttons.js";

const AT_ONCE = 4;
const counted = (count) => `${count} video${count === 1 ? "" : "s"}`;
const boxes = () => [...document.querySelectorAll(".card input")];
const chosen = () => boxes().filter(({ checked }) => checked);
const ACTIONS = {
  private: { request: ["PATCH", "", { private: true }], done: "Made private", question: "Make % private? Their public links and embeds stop working." },
  public: { request: ["PATCH", "", { private: false }], done: "Made public", question: "Make % public? Anyone who has or had a link can then watch them." },
  retry: { request: ["POST", "/retry"], done: "Retrying" },
  delete: { request: ["DELETE", ""], done: "Deleted", question: "Delete %, with their originals and viewing figures? This cannot be undone." },
};

function showCount() {
  const [bar, count] = [document.querySelector("#selection"), chosen().length];
  if (!bar) return;
  bar.classList.toggle("active", count > 0);
  bar.querySelector("span").textContent = count ? `${count} selected` : "Select all";
  Object.assign(bar.querySelector("input"), { checked: count > 0 && count === boxes().length, indeterminate: count > 0 && count < boxes().length });
}

// Sends the action's request for each selected video, a few at a time. A video whose request fails stays selected.
async function applyTo(selected, { request: [method, ending, body], done }, output) {
  const [left, problems] = [[...selected], []];
  let finished = 0;
  async function work() {
    for (let box; (box = left.shift()); ) {
      try {
        await call(method, `${ROOT}api/videos/${box.value}${ending}`, body);
        box.checked = false;
      } catch (error) {
        problems.push(`${box.dataset.name}: ${error.message}`);
      }
      output.value = `${(finished += 1)} of ${selected.length}…`;
    }
  }
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  showCount();
  const summary = `${done}: ${counted(selected.length - problems.length)}.`;
  if (!problems.length) return summary;
  if (problems.length === selected.length) throw new Error(problems[0]);
  return `${summary} Not done for the ${problems.length} still selected. ${problems[0]}`;
}

document.addEventListener("click", ({ target }) => {
  const [action, selected] = [ACTIONS[target.dataset?.action], chosen()];
  if (!action || (action.question && !confirm(action.question.replace("%", counted(selected.length))))) return;
  act(target, (output) => applyTo(selected, action, output));
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("#selection input")) boxes().forEach((box) => (box.checked = target.checked));
  showCount();
});
document.addEventListener("reelq:refresh", showCount);

// Remember the library's page and filters, to return there after a video is deleted on its own page.
const notePlace = () => document.querySelector("#library") && (sessionStorage.library = location.href);
document.addEventListener("turbo:load", notePlace);
notePlace();
