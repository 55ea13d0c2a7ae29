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
async function act(button, request, makeBody = () => undefined) {
  const [method, path] = request.split(" ");
  const answer = (async () => call(method, path, makeBody()))();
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

// For each `data-body` of a form, what it sends.
export const bodies = {
  json: (form) => Object.fromEntries(new FormData(form)),
  form: (form) => new FormData(form),
};

// And what follows once that has been done, if anything.
export const afterwards = {};

async function submit(form, button) {
  const output = form.querySelector("output") ?? {};
  output.value = "";
  if (!(await act(button, form.dataset.call, () => bodies[form.dataset.body ?? "json"](form)))) return;
  output.value = "Done";
  for (const field of form.elements) {
    if ("clear" in field.dataset) field.value = "";
    else if (field.name) takeAsSaved(field);
  }
  await afterwards[form.dataset.body]?.(form);
}

function takeAsSaved(field) {
  if (field.options) [...field.options].forEach((option) => (option.defaultSelected = option.selected));
  else if (field.type === "checkbox") field.defaultChecked = field.checked;
  else field.defaultValue = field.value;
}

// It captures the event, to come before Turbo.
document.addEventListener(
  "submit",
  (event) => {
    if (!event.target.dataset.call) return;
    event.preventDefault();
    submit(event.target, event.submitter);
  },
  true,
);

document.addEventListener("change", ({ target }) => target.matches("[data-submit]") && target.form.requestSubmit());
