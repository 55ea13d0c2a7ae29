"""/healthz and /metrics."""

from collections.abc import Callable, Iterator

from flask import Blueprint, Response
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector
from redis import RedisError

from reelq.base.errors import StorageError
from reelq.state.connection import redis
from reelq.state.queue import stats
from reelq.storage import layout, storage
from webapp.server.access import public

blueprint = Blueprint("operations", __name__)


def _verdict(check: Callable[[], object]) -> str:
    try:
        check()
    except (RedisError, StorageError):
        return "failing"
    return "ok"


@blueprint.get("/healthz")
@public
def healthz() -> ResponseReturnValue:
    """Redis must take a write: a full or read-only one still answers a ping."""
    parts = {
        "redis": _verdict(lambda: redis().set("reelq:health", 1, ex=1)),
        "storage": _verdict(lambda: storage().size(layout.FORMAT)),
    }
    healthy = set(parts.values()) == {"ok"}
    return {"ok": healthy, **parts}, 200 if healthy else 503


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"reelq_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class FromRedis(Collector):
    """Every web process reports the same figures, for the whole service."""

    def collect(self) -> Iterator[Metric]:
        now, totals = stats.status(), stats.totals()
        busy = sum(worker.get_state() == "busy" for worker in now.workers)
        yield _gauge(
            "videos", "Videos in each state.", "state", {s.value: n for s, n in now.states.items()}
        )
        yield _gauge(
            "workers", "Live workers.", "state", {"busy": busy, "idle": len(now.workers) - busy}
        )
        for name, field, meaning in (
            ("queue_jobs", "jobs", "Jobs in each queue."),
            ("queue_waiting_videos", "waiting_videos", "Videos that have not started."),
            (
                "queue_oldest_seconds",
                "oldest_seconds",
                "How long the oldest job or video has waited.",
            ),
        ):
            yield _gauge(name, meaning, "queue", {q.name: getattr(q, field) for q in now.queues})
        yield GaugeMetricFamily(
            "reelq_scheduler_up", "1 if a scheduler is alive.", int(now.scheduler_alive)
        )
        yield GaugeMetricFamily(
            "reelq_videos_retrying", "Videos that wait to be tried again.", now.retrying
        )
        yield GaugeMetricFamily(
            "reelq_webhook_backlog", "Webhooks not yet delivered.", now.webhook_backlog
        )
        yield GaugeMetricFamily(
            "reelq_stored_bytes", "Sources and outputs.", totals["stored_bytes"]
        )
        for name, meaning in {
            "encoded_seconds": "Seconds of video encoded; its rate is the encode speed.",
            "worker_seconds": "Seconds that workers spent on steps.",
            "retries": "Attempts after the first.",
            "finished": "Videos finished.",
        }.items():
            yield CounterMetricFamily(f"reelq_{name}", meaning, totals[name])


@blueprint.get("/metrics")
def metrics() -> Response:
    registry = CollectorRegistry()
    registry.register(FromRedis())
    return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)
