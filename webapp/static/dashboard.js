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

// A job's page would stop asking after one error.
const { getJob } = api;
api.getJob = (id, done) => getJob(id, (job, error) => (error ? setTimeout(api.getJob, POLL_INTERVAL, id, done) : done(job)));

// Requeue makes a new job in place of this page's, so the video's page shows what follows.
$(document).ajaxSuccess((_, { responseJSON }, { type }) => {
  if (type === "POST" && document.querySelector("#job-data")) location.replace(responseJSON.video_url);
});

// Every list is introduced as that of the queued jobs.
const registry = document.querySelector("#select-registry")?.value;
for (const node of registry ? document.querySelector(".intro").childNodes : []) {
  if (node instanceof Text) node.data = node.data.replace("queued jobs", `${registry} jobs`);
}
