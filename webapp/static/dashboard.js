// Shows failed requests. rq-dashboard ignores them, and would go on showing stale data.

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

// Retry after an error, where a job's page would stop polling.
const { getJob } = api;
api.getJob = (id, done) => getJob(id, (job, error) => (error ? setTimeout(api.getJob, POLL_INTERVAL, id, done) : done(job)));

// Requeue replaces this page's job with a new one, so go to the video's page.
$(document).ajaxSuccess((_, { responseJSON }, { type }) => {
  if (type === "POST" && document.querySelector("#job-data")) location.replace(responseJSON.video_url);
});

// rq-dashboard's introduction says "queued jobs" for every registry. Name the one that is shown.
const registry = document.querySelector("#select-registry")?.value;
for (const node of registry ? document.querySelector(".intro").childNodes : []) {
  if (node instanceof Text) node.data = node.data.replace("queued jobs", `${registry} jobs`);
}
