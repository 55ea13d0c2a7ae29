// rq-dashboard ignores a request that fails, and would go on showing what was last true.

const trouble = document.querySelector("#trouble");
let keptUntil = 0;

$(document).ajaxError((_, { status, responseJSON, responseText }, { type }) => {
  if (status === 401) return location.reload();
  const unexplained = status === 404 ? responseText : "reelq cannot be reached.";
  const outdated = type === "GET" ? " What is shown below may be out of date." : "";
  trouble.textContent = (responseJSON?.error?.message ?? unexplained) + outdated;
  trouble.hidden = false;
  keptUntil = type === "GET" ? 0 : Date.now() + 8000;
});
$(document).ajaxSuccess(() => (trouble.hidden ||= Date.now() > keptUntil));

// Every list is introduced as that of the queued jobs.
const registry = document.querySelector("#select-registry")?.value;
for (const node of registry ? document.querySelector(".intro").childNodes : []) {
  if (node instanceof Text) node.data = node.data.replace("queued jobs", `${registry} jobs`);
}
