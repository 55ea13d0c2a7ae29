"""rq-dashboard at /rq/, behind the same sign-in as everything else, showing only what is ours."""

import rq_dashboard
from flask import Flask, abort, request
from rq.exceptions import NoSuchJobError
from rq.job import Job

from reelq.base.urls import redacted
from reelq.settings import settings
from reelq.state import queues
from reelq.state.connection import rq_redis


def mount(app: Flask) -> None:
    # It would open a connection of its own on each request, and print the URL on every page.
    app.config["RQ_DASHBOARD_REDIS_URL"] = (redacted(settings().redis_address),)
    app.redis_conn = rq_redis()  # type: ignore[attr-defined]
    # It has no setting for these classes, and RQ's own would list the site's queues and workers.
    rq_dashboard.web.Queue, rq_dashboard.web.Worker = queues.Queue, queues.ListedWorker
    app.register_blueprint(rq_dashboard.blueprint, url_prefix="/rq")
    app.before_request_funcs["rq_dashboard"] = [_keep_to_our_queues, _refuse_changes_by_get]
    app.add_url_rule("/static/favicon.ico", "dashboard_icon", redirect_to="/static/icon.svg")
    app.register_error_handler(NoSuchJobError, lambda _: ("That job has expired.", 404))


def _keep_to_our_queues() -> None:
    named = request.view_args or {}
    if named.get("queue_name", "") is None:  # It would open RQ's `default`, which is the site's.
        named["queue_name"] = queues.name_of("normal", "ordinary")
    queue = named.get("queue_name")
    if "job_id" in named:
        queue = Job.fetch(named["job_id"], connection=rq_redis()).origin
    if queue is not None and queue not in queues.ALL:
        abort(404)


def _refuse_changes_by_get() -> None:
    """A link from any site would carry the cookie."""
    if request.endpoint == "rq_dashboard.requeue_all" and request.method != "POST":
        abort(405)
