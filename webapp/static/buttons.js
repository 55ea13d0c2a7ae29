// The buttons and forms that call the API, or copy a field.

import { call } from "./api.js";
import { holdDuring } from "./live.js";
import { visit } from "./vendor/turbo.js";

const DOUBLE_CLICK_MS = 600;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function complain(message) {
  Object.assign(document.querySelector("#trouble"), { textContent: message, hidden: !message });
}

// The button stays in place and dead for a moment, or a second click would land on its successor.
async function act(button, request, body) {
  const [method, path] = request.split(" ");
  const answer = call(method, path, body);
  button.disabled = true;
  complain("");
  holdDuring(Promise.allSettled([answer, pause(DOUBLE_CLICK_MS)])).then(() => (button.disabled = false));
  try {
    await answer;
    return true;
  } catch (error) {
    // For a user who has been signed out, the refresh leads to the sign-in page.
    if (error.status !== 401) complain(`That was not done. ${error.message}`);
    return false;
  }
}

async function copy(button) {
  const field = document.getElementById(button.dataset.copy);
  field.select();
  // The clipboard API exists only over TLS and on loopback.
  await (navigator.clipboard?.writeText(field.value) ?? document.execCommand("copy"));
  button.textContent = "Copied";
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button[data-call], [data-copy]");
  if (!button || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  if (button.dataset.copy) return copy(button);
  if ((await act(button, button.dataset.call)) && button.dataset.then) visit(button.dataset.then);
});

// It captures the event, to come before Turbo.
document.addEventListener(
  "submit",
  async (event) => {
    const form = event.target;
    if (!form.dataset.call) return;
    event.preventDefault();
    const isDone = await act(event.submitter, form.dataset.call, Object.fromEntries(new FormData(form)));
    if (isDone) form.querySelectorAll("[data-clear]").forEach((field) => (field.value = ""));
  },
  true,
);

document.addEventListener("change", ({ target }) => target.matches("[data-submit]") && target.form.requestSubmit());
