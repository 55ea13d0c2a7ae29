"""Put rq-dashboard behind the same sign-in as everything else, showing only what is ours."""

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
    # It would open a connection of its own on each request, and print the URL on every page.
    app.config["RQ_DASHBOARD_REDIS_URL"] = (redacted(settings().redis_address),)
    app.redis_conn = rq_redis()  # type: ignore[attr-defined]
    # A deleted job would only be sent again. Its video's page cancels it.
    app.config["RQ_DASHBOARD_DISABLE_DELETE"] = True
    # It has no setting for these. RQ's own classes would list the site's queues and workers.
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
    if named.get("queue_name", "") is None:  # It would open RQ's `default`, which is the site's.
        named["queue_name"] = jobs.EVERY_QUEUE
    queue = named.get("queue_name")
    if "job_id" in named:
        queue = Job.fetch(named["job_id"], connection=rq_redis()).origin
    if queue not in (None, jobs.EVERY_QUEUE, *queues.ALL):
        abort(404)


def _refuse_changes_by_get() -> None:
    """A link from any site would carry the cookie."""
    if request.endpoint == "rq_dashboard.requeue_all" and request.method != "POST":
        abort(405)


def _tidy() -> None:
    if request.path.endswith(".json"):
        registries.clean_up()
