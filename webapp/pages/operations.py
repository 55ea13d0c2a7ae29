"""Health probes and Prometheus metrics."""

import itertools
from collections.abc import Callable, Iterator

from flask import Blueprint, Response
from flask.typing import ResponseReturnValue
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from redis import RedisError

from reelq.base.errors import StorageError
from reelq.durability import deployment
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.queue import backlog, stats
from webapp.server import traffic
from webapp.server.access import public
from webapp.server.clients import draining

blueprint = Blueprint("operations", __name__)


def _verdict(check: Callable[[], object]) -> str:
    try:
        return "ok" if check() else "failing"
    except (RedisError, StorageError):
        return "failing"
    except deployment.Refused as refusal:
        return refusal.message


@blueprint.get("/livez")
@public
def livez() -> ResponseReturnValue:
    """The liveness probe, which always succeeds.

    It does not check Redis or storage: a process without Redis can still serve stored segments, so
    it should not be restarted.
    """
    return {"ok": True}


@blueprint.get("/readyz")
@public
def readyz() -> ResponseReturnValue:
    """The readiness probe. It fails only while this process shuts down, and checks nothing else."""
    return ({"ok": False, "draining": True}, 503) if draining.is_set() else {"ok": True}


@blueprint.get("/healthz")
@public
def healthz() -> ResponseReturnValue:
    """Check Redis and storage.

    Redis is tested with a write, because a full or read-only Redis would still answer PING.
    """
    parts = {
        "redis": _verdict(lambda: redis().set(keys.HEALTH, 1, ex=1)),
        "storage": _verdict(deployment.stored_format),
    }
    healthy = set(parts.values()) == {"ok"} and not draining.is_set()
    return {"ok": healthy, **parts}, 200 if healthy else 503


def _gauge(name: str, meaning: str, label: str, values: dict[str, float]) -> Metric:
    family = GaugeMetricFamily(f"reelq_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def _requests() -> Iterator[Metric]:
    labels = ["method", "route", "status"]
    counter = CounterMetricFamily("reelq_http_requests", "Requests answered.", labels=labels)
    histogram = HistogramMetricFamily(
        "reelq_http_request_duration_seconds", "Time until the reply begins.", labels=labels
    )
    for values, (counts, seconds) in traffic.totals().items():
        counter.add_metric(values, sum(counts))
        bounds = map(floatToGoString, traffic.BUCKETS)
        histogram.add_metric(
            values, list(zip(bounds, itertools.accumulate(counts), strict=True)), seconds
        )
    yield from (counter, histogram)


class FromRedis(Collector):
    """Collects service-wide metrics from Redis, so every web process reports the same values."""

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
            "reelq_stored_bytes", "Bytes of stored sources and outputs.", totals["stored_bytes"]
        )
        yield GaugeMetricFamily(
            "reelq_work_waiting_seconds",
            "An estimate of the time that one worker would need for all unfinished work.",
            round(backlog.worker_seconds()),
        )
        yield from _requests()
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
