"""Mount rq-dashboard behind reelq's sign-in, showing only reelq's queues and workers."""

import rq_dashboard
from flask import Flask, abort, request
from rq.exceptions import NoSuchJobError
from rq.job import Job

from reelq.base.urls import redacted
from reelq.settings import settings
from reelq.state.connection import rq_redis
from reelq.state.queue import queues, registries
from webapp.dashboard import jobs

_GONE = "That job is no longer listed: it is old, or its video has been retried or deleted."


def mount(app: Flask) -> None:
    # rq-dashboard prints the Redis URL on every page, so the URL's credentials are removed.
    # rq-dashboard does not need them, because it uses the client in `app.redis_conn`. Sharing that
    # client also avoids opening a new connection for each request.
    app.config["RQ_DASHBOARD_REDIS_URL"] = (redacted(settings().redis_address),)
    app.redis_conn = rq_redis()  # type: ignore[attr-defined]
    # Deleting an RQ job would not stop its work, as the scheduler enqueues missing jobs again.
    # Users cancel work on the video's page instead.
    app.config["RQ_DASHBOARD_DISABLE_DELETE"] = True
    # rq-dashboard has no settings for the classes and functions below, so they are patched. RQ's
    # own Queue and Worker classes are replaced because they would list the queues and workers of
    # other apps that share this Redis.
    web = rq_dashboard.web
    web.Queue, web.Worker = queues.Queue, queues.ListedWorker
    web.get_queue_registry_jobs_count = jobs.page
    web.serialize_current_job = jobs.current
    app.register_blueprint(rq_dashboard.blueprint, url_prefix="/rq")
    for view in jobs.VIEWS:
        app.view_functions[f"rq_dashboard.{view.__name__}"] = view
    app.before_request_funcs["rq_dashboard"] = [_tidy, _keep_to_our_queues, _refuse_changes_by_get]
    app.register_error_handler(NoSuchJobError, lambda _: (_GONE, 404))


def _keep_to_our_queues() -> None:
    named = request.view_args or {}
    # rq-dashboard would fall back to the queue `default`, which is not one of reelq's.
    if named.get("queue_name", "") is None:
        named["queue_name"] = jobs.EVERY_QUEUE
    queue = named.get("queue_name")
    if "job_id" in named:
        queue = Job.fetch(named["job_id"], connection=rq_redis()).origin
    if queue not in (None, jobs.EVERY_QUEUE, *queues.ALL):
        abort(404)


def _refuse_changes_by_get() -> None:
    """Guard against CSRF by allowing only POST on the route that requeues all jobs.

    rq-dashboard also accepts GET on that route, and a browser sends the session cookie when it
    follows a link from another site.
    """
    if request.endpoint == "rq_dashboard.requeue_all" and request.method != "POST":
        abort(405)


def _tidy() -> None:
    if request.path.endswith(".json"):
        registries.clean_up()
