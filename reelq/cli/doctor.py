"""`reelq doctor`: check that everything reelq needs is installed and working."""

import platform
import re
import secrets
import shutil
import sys
from collections.abc import Callable
from urllib.parse import urlsplit

import click
import requests
from redis import RedisError

from reelq import log
from reelq.base.errors import Fault
from reelq.base.urls import redacted
from reelq.cli import pidfile
from reelq.durability import deployment
from reelq.media import abilities
from reelq.planning import catalog
from reelq.settings import settings
from reelq.speech import calls, model
from reelq.state import connection, keys, trust
from reelq.state.connection import outage_of, redis
from reelq.state.queue import queues
from reelq.storage import layout, scratch, storage

OLDEST_REDIS = (6, 2)
# A disk with fewer free bytes than this counts as full, even if `min_free_bytes` is set lower.
FULL_BYTES = 2**20
_ADDRESSES = "Viewers are sent to REELQ_S3_PUBLIC_URL and REELQ_CDN_URL, if those are set"
_NEWER_FFMPEG = (
    "For the profiles efficient and av1, install an ffmpeg with SVT-AV1 2.3 or later: that of "
    "Debian 13 or the Dockerfile, or a static build that REELQ_FFMPEG names"
)
_QUICKER_HEVC = (
    "phones record HEVC, and on Arm ffmpeg 9 finishes such videos 1.2 to 1.3 times as fast as "
    "5.1. Install a static build, and set REELQ_FFMPEG to its path"
)


class Problem(Exception):
    pass


class Advice(Exception):
    """A finding about an optional feature. It is printed, but does not fail the command."""


def _redis() -> str:
    if not (settings().redis_url or pidfile.running()):
        if not shutil.which("redis-server"):
            raise Problem("redis-server is not installed, and REDIS_URL is not set")
        return "not running; `reelq up` starts a private one"
    info = redis().info()
    if tuple(map(int, info["redis_version"].split(".")[:2])) < OLDEST_REDIS:
        raise Problem(f"version {info['redis_version']} is too old; 6.2 is needed")
    if problem := trust.eviction_problem():
        raise Problem(problem)
    if problem := deployment.problem():
        raise Problem(problem)
    try:
        redis().set(keys.HEALTH, 1, ex=1)
    except RedisError as error:
        raise Problem(outage_of(error).message) from None
    append_only = "on" if info.get("aof_enabled") else "off"
    address = redacted(settings().redis_address)
    return f"{info['redis_version']} at {address}, append-only file {append_only}"


def _connections() -> str:
    """Check that Redis allows enough connections for all of reelq's processes.

    Workers can be counted, because they register in Redis. Web servers and schedulers do not
    register, so the estimate assumes one web machine and one scheduler.
    """
    allowed, workers = connection.most_clients(), max(1, len(queues.ListedWorker.all()))
    for_worker = connection.WORKER.of(allowed) + sum(lane.width for lane in queues.lanes(allowed))
    needed = settings().web_processes * connection.WEB.of(allowed)
    needed += connection.SCHEDULER.of(allowed) + workers * for_worker
    summary = (
        f"the web, the scheduler and {workers} worker{'s' * (workers > 1)} "
        f"need up to {needed}, and Redis allows {allowed}"
    )
    if needed > allowed:
        raise Problem(f"{summary}. Raise its maxclients, or run fewer workers ({for_worker} each)")
    return summary


def _playback() -> str:
    """Fetch a file as a viewer's browser does, from the bucket and from any CDN."""
    key = f"{layout.PUBLIC}doctor-{secrets.token_hex(4)}"
    storage().write(key, b"ok")
    try:
        places = storage().locate(key), settings().cdn_url and f"{settings().cdn_url}/{key}"
        hosts = [_fetched(place) for place in places if isinstance(place, str)]
    finally:
        storage().delete(key)
    return f"a browser can fetch from {' and '.join(hosts)}"


def _fetched(url: str) -> str:
    host, origin = urlsplit(url).netloc, "https://example.com"
    try:
        reply = requests.get(url, headers={"Origin": origin}, timeout=10)
    except requests.RequestException as error:
        raise Problem(f"{host} cannot be reached ({type(error).__name__}). {_ADDRESSES}") from None
    if reply.content != b"ok":
        code = "".join(re.findall(r"<Code>(\w+)</Code>", reply.text)[:1])
        raise Problem(f"{host} answers a viewer with {reply.status_code} {code}. {_ADDRESSES}")
    if reply.headers.get("Access-Control-Allow-Origin") not in ("*", origin):
        raise Problem(
            f"{host} sends no CORS header, so nothing will play. Allow GET from any origin"
        )
    return host


def _require_room(free: float) -> None:
    if free < max(settings().min_free_bytes, FULL_BYTES):
        raise Problem(
            f"the disk is full: only {free / 1e6:,.0f} MB are free, so uploads are refused. "
            "`reelq delete ID` frees space"
        )


def _data_folder() -> str:
    """Check the free space of the data folder.

    The folder holds jobs' temporary files. If REDIS_URL is unset, reelq runs its own Redis, whose
    data is in this folder too.
    """
    _require_room(free := scratch.free_bytes())
    return f"{settings().data}, {free / 1e9:.0f} GB free"


def _storage() -> str:
    free = storage().free_bytes()
    _require_room(free)
    key = f"doctor-{secrets.token_hex(4)}"
    storage().write(key, b"ok")
    storage().read(key)
    storage().delete(key)
    room = f", {free / 1e9:.0f} GB free" if free < float("inf") else ""
    return f"{settings().storage or settings().data / 'storage'} can be written{room}"


def _ffmpeg() -> str:
    if abilities.is_older_than(abilities.OLDEST_VERSION):
        raise Problem(f"version {abilities.version()} is too old; 5.1 is needed")
    if not shutil.which(settings().ffprobe):
        raise Problem("ffprobe is not installed")
    return abilities.version()


def _encoders() -> str:
    known = settings().catalog
    profiles = (profile for name in known for profile in catalog.choose(name, known))
    if missing := [
        f"{encoder} (for {profile.name})"
        for profile in profiles
        for encoder in abilities.missing_encoders(profile)
    ]:
        raise Problem(f"missing: {', '.join(missing)}")
    return "all that the profiles need"


def _av1() -> str:
    if not (found := abilities.svt_av1_version()):
        raise Advice(f"this ffmpeg has no working SVT-AV1. {_NEWER_FFMPEG}")
    name = f"SVT-AV1 {'.'.join(map(str, found))}"
    if found < abilities.OLDEST_QUICK_SVT_AV1:
        raise Advice(f"{name} works, but on Arm at a tenth of real time. {_NEWER_FFMPEG}")
    return name


def _hevc() -> str:
    is_arm = platform.machine() in ("aarch64", "arm64")
    if is_arm and abilities.is_older_than(abilities.OLDEST_QUICK_HEVC_ON_ARM):
        raise Advice(_QUICKER_HEVC)
    return "no newer ffmpeg is known to decode it much faster"


def _captions() -> str:
    """Check that the speech model for automatic captions can be used.

    An unusable model fails `reelq doctor` only if a configured encoding profile turns captions on.
    Otherwise it is reported as advice.
    """
    name = settings().speech_model
    try:
        calls.require_model()
    except Fault as fault:
        is_needed = any(options.get("captions") for options in settings().catalog.values())
        raise (Problem if is_needed else Advice)(fault.message) from None
    if model.is_ready():
        return f"{name} is in {model.folder()}"
    return f"{name} will be fetched at its first use, or now by `reelq speech-model`"


def _filters() -> str:
    if missing := [
        f"{name} (for {abilities.FILTERS[name]})" for name in abilities.missing_filters()
    ]:
        raise Problem(f"missing: {', '.join(missing)}")
    return "all that are needed"


def report() -> None:
    log.configure()
    is_elsewhere = (settings().storage or "").startswith("s3://") or settings().cdn_url
    checks: dict[str, Callable[[], str]] = {
        "Redis": _redis,
        **({"connections": _connections} if settings().redis_url else {}),
        "storage": _storage,
        **({"playback": _playback} if is_elsewhere else {}),
        "data folder": _data_folder,
        "ffmpeg": _ffmpeg,
        "encoders": _encoders,
        "AV1": _av1,
        "HEVC": _hevc,
        "filters": _filters,
        "captions": _captions,
    }
    healthy = True
    for name, check in checks.items():
        try:
            click.echo(f"ok       {name}: {check()}")
        except Advice as advice:
            click.echo(f"note     {name}: {advice}")
        except (Problem, Fault, RedisError, OSError) as problem:
            click.echo(f"PROBLEM  {name}: {problem}")
            healthy = False
    sys.exit(not healthy)
