// Uploads a file straight to reelq with a ticket, then polls its state. For large files, give the ticket's URL to a tus client,
// which can resume.

const say = (text) => (document.querySelector("[role=status]").textContent = text);

async function ask(url, options) {
  const answer = await fetch(url, options).then((response) => response.json()).catch(() => null);
  if (!answer || answer.error) throw new Error(answer?.error.message ?? "The server cannot be reached.");
  return answer;
}

async function follow(id) {
  for (;;) {
    // The upload has arrived, so a failed poll does not mean that the video failed. Keep polling.
    const lesson = await ask(`/lessons/${id}/state`).catch(({ message }) => ({ busy: true, problem: message }));
    if (!lesson.busy) return lesson.problem ? say(`That failed. ${lesson.problem}`) : location.assign(`/lessons/${id}`);
    say(lesson.problem ? `Waiting. ${lesson.problem}` : "Encoding…");
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

document.querySelector("[data-tickets]").onchange = async ({ target }) => {
  const body = new FormData();
  body.append("file", target.files[0]);
  target.value = "";
  try {
    say("Uploading…");
    const ticket = await ask(target.dataset.tickets, { method: "POST" });
    await follow((await ask(ticket.url, { method: "POST", body })).id);
  } catch (error) {
    say(error.message);
  }
};
