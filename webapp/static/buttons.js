// The buttons and forms that call the API, or copy a field. Each shows its result in the nearest <output>.
//
//   data-call      the method and path
//   data-confirm   a question to ask first
//   data-done      what to say once it has worked
//   data-body      on a form: the name of the handler in `forms` that sends the request

import { call, ROOT } from "./api.js";
import { holdDuring } from "./live.js";
import { visit } from "./vendor/turbo.js";

const DOUBLE_CLICK_MS = 600;
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
export const linkTo = (videoId, text) => make("a", { href: `${ROOT}videos/${videoId}`, textContent: text });

export function complain(message) {
  Object.assign(document.querySelector("#trouble"), { textContent: message, hidden: !message });
}

// The <output> that shows an element's result: the one in its form, or else in its section.
export const outputOf = (element) => element.closest("form:has(output), section:has(> output)")?.querySelector(":scope > output, :scope > .actions > output");

export function tell(output, isBad, ...words) {
  if (!output) return complain(isBad ? words.join("") : "");
  output.classList.toggle("bad", isBad);
  output.replaceChildren(...words);
  if (isBad) output.scrollIntoView({ block: "nearest" });
}

// Runs `work`, and shows the message that it resolves to. The button stays disabled and the page is not refreshed for a moment,
// or a double click would hit whichever button takes its place.
export async function act(button, work) {
  const output = outputOf(button);
  button.disabled = true;
  complain("");
  tell(output, false, "Working…");
  const outcome = work(output);
  holdDuring(Promise.allSettled([outcome, pause(DOUBLE_CLICK_MS)])).then(() => (button.disabled = false));
  try {
    tell(output, false, ...[await outcome].flat());
  } catch (error) {
    // A 401 needs no message, because the next refresh shows the sign-in page.
    tell(output, true, error.status === 401 ? "" : `That was not done. ${error.message}`);
  }
}

async function copy(button) {
  const field = document.getElementById(button.dataset.copy);
  field.select();
  // The clipboard API exists only over TLS and on loopback.
  await (navigator.clipboard?.writeText(field.value) ?? document.execCommand("copy"));
  button.textContent = "Copied";
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-call], [data-copy]");
  if (!button || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  if (button.dataset.copy) return copy(button);
  act(button, async () => {
    await call(...button.dataset.call.split(" "));
    if ("leaves" in button.dataset) visit(sessionStorage.library ?? ROOT, { action: "replace" });
    return button.dataset.done ?? "";
  });
});

// Submit handlers, by `data-body`. Each takes the form and a function that sends a body to the form's `data-call`. A handler may
// resolve to a message that replaces `data-done`, or to `GIVEN_UP` if the user cancelled.
export const forms = {
  json: async (form, send) => void (await send(Object.fromEntries(new FormData(form)))),
  form: async (form, send) => void (await send(new FormData(form))),
  newVideo: async (form, send) => ["Added. ", linkTo((await send(Object.fromEntries(new FormData(form)))).id, "Open it")],
};
export const GIVEN_UP = Symbol();

async function submit(form, button) {
  const send = (body, headers) => call(...form.dataset.call.split(" "), body, headers);
  const words = await forms[form.dataset.body ?? "json"](form, send, button);
  if (words === GIVEN_UP) return "Nothing was changed.";
  for (const field of form.elements) {
    if ("clear" in field.dataset) field.value = "";
    else if (field.name) takeAsSaved(field);
  }
  return words ?? form.dataset.done ?? "Saved.";
}

function takeAsSaved(field) {
  if (field.options) [...field.options].forEach((option) => (option.defaultSelected = option.selected));
  else if (field.type === "checkbox") field.defaultChecked = field.checked;
  else field.defaultValue = field.value;
}

// Listen in the capture phase, to run before Turbo's submit handler.
document.addEventListener(
  "submit",
  (event) => {
    if (!event.target.dataset.call) return;
    event.preventDefault();
    act(event.submitter, () => submit(event.target, event.submitter));
  },
  true,
);

document.addEventListener("change", ({ target }) => target.matches("[data-submit]") && target.form.requestSubmit());
