"""Pair one storage with one Redis database. Sharing either would mix or destroy videos.

Storage records the Redis database's id, and Redis records the storage's id. If a starting process
finds that storage names another Redis, its own Redis may be an empty replacement that needs a
restore, or may belong to a second deployment. So the process writes a takeover request (a claim) to
storage and waits. If the first deployment is alive, it removes the claim, and the new process
refuses to run.
"""

import itertools
import os
import secrets
import sys
import time
from functools import cache
from typing import NoReturn

from redis import RedisError

from reelq import liveness
from reelq.base.errors import Fault
from reelq.base.record import Record
from reelq.log import log
from reelq.migrations import earlier_release, upgrade
from reelq.state import connection, keys, trust
from reelq.state.connection import redis
from reelq.storage import layout, storage
from reelq.workflow.video import FORMAT_VERSION

CLAIM_SECONDS = 4
# Seconds between a running deployment's checks for another deployment that is trying to take over
# its storage.
DEFEND_SECONDS = 1
REFUSED_STATUS = os.EX_CONFIG  # Tells `reelq up` that starting the process again is of no use.
_SHARED_REDIS = (
    "This Redis database belongs to a deployment with other storage. If REELQ_STORAGE is right and "
    "mounted, give this deployment a database of its own, such as /1 at the end of REDIS_URL."
)


class Refused(Fault):
    status = 503

    def __init__(self, message: str) -> None:
        super().__init__("wrong_deployment", message)

    def exit(self) -> NoReturn:
        """Print the reason and end the process, from any thread."""
        print(f"reelq cannot run. {self.message}", file=sys.stderr, flush=True)
        os._exit(REFUSED_STATUS)


class Holder(Record):
    # A random id for the Redis database. It is stored in that database, so a replica or a restored
    # backup has the same id.
    id: str
    # The Redis server process's run id, which tells a replica or backup from the original.
    run: str


class Deed(Record):
    storage_id: str
    owner: Holder
    claimant: Holder | None = None


def stored_format() -> int:
    """The storage's format version, or 0 for new storage. A later release's format is refused."""
    found = int(storage().read_if_there(layout.FORMAT) or 0)
    if found > FORMAT_VERSION:
        raise Refused(f"This storage has format {found}, from a later reelq. Upgrade reelq.")
    return found


def check_format() -> None:
    """Write this release's data format version to storage.

    If storage has an older format, first wait until the older release's processes have stopped.
    """
    for tries in itertools.count():
        if (found := stored_format()) == FORMAT_VERSION:
            return
        if not (found and (reason := earlier_release.reason_to_wait(tries))):
            break
        if tries % (10 * earlier_release.LOOKS_PER_SECOND) == 0:
            log.warning(
                f"waiting to upgrade the data from format {found} to {FORMAT_VERSION}: "
                "stop every process of the earlier release",
                reason=reason,
            )
        liveness.beat()
        time.sleep(1 / earlier_release.LOOKS_PER_SECOND)
    storage().write(layout.FORMAT, b"%d\n" % FORMAT_VERSION)


@cache
def require() -> None:
    """Raise `Refused` unless this Redis and this storage may be used together.

    Every process that uses both Redis and storage calls this first.
    """
    check_format()
    if problem := _cluster_problem():
        raise Refused(problem)
    connection.take_share()
    if require_pair().owner.id != _me().id:
        _take_over()
    if problem := trust.eviction_problem():
        log.warning(f"Redis is unsafe: {problem}")


def require_pair() -> Deed:
    """Raise `Refused` if this Redis database is already in use with a different storage.

    An unused database is linked to this storage, by writing the storage's id into it.
    """
    deed = _read()
    if deed and redis().hget(keys.DEPLOYMENT, "storage") == deed.storage_id:
        return deed
    with redis().lock(keys.turn("pairing"), timeout=10, sleep=0.02, raise_on_release_error=False):
        deed = _read()
        if _redis_is_anothers(deed):
            raise Refused(_SHARED_REDIS)
        if not deed:
            deed = _write(Deed(storage_id=secrets.token_hex(8), owner=_me()))
        redis().hset(keys.DEPLOYMENT, "storage", deed.storage_id)
    return deed


def problem() -> str | None:
    """The reason why this Redis cannot be used with this storage, or None if it can.

    It writes nothing, so that the diagnostic command `reelq doctor` can call it.
    """
    return _cluster_problem() or (_SHARED_REDIS if _redis_is_anothers(_read()) else None)


def _cluster_problem() -> str | None:
    if not redis().info("cluster").get("cluster_enabled"):
        return None
    return (
        "This Redis is in cluster mode, where one change cannot span several keys. "
        "Use a single Redis, with or without replicas."
    )


def _redis_is_anothers(deed: Deed | None) -> bool:
    if known := redis().hget(keys.DEPLOYMENT, "storage"):
        return not deed or known != deed.storage_id
    return upgrade.has_videos_of_other_storage()


class Defender:
    """A periodic task that keeps a second deployment from taking over this storage.

    A deployment that wants the storage writes a takeover request (a claim) to it, and takes over
    unless the claim is soon removed. This task removes such claims. Storage records the id and run
    id of the Redis that owns it. A restart of our own Redis changes the run id, so this task then
    updates that record.
    """

    def __init__(self) -> None:
        self.last_known: Holder | None = None

    def __call__(self) -> None:
        deed = _read()
        if not deed:  # The storage is not mounted.
            return
        if self._is_claimed_by_another(deed):
            log.warning("refused another deployment that tried to use this storage")
            _write(deed.but(claimant=None))
            return
        self.last_known = _me()
        if deed.owner != self.last_known:
            _take_over()

    def _is_claimed_by_another(self, deed: Deed) -> bool:
        """Whether a pending request to take over the storage comes from another deployment.

        Our own processes make such a request only when our Redis is no longer the recorded owner.
        So while it still is the owner, the request must be someone else's.
        """
        if not deed.claimant:
            return False
        try:
            return deed.owner == _me()
        except RedisError:
            return deed.owner == self.last_known and deed.claimant.id != deed.owner.id


def _take_over() -> None:
    """Record this Redis as the storage's owner, or raise `Refused` if a running owner objects.

    It tries twice. If our own Redis restarts during an attempt, its run id changes, and that can
    make the attempt fail although no other deployment exists.
    """
    if not (_claim() or _claim()):
        raise Refused(
            "Another deployment, with a Redis of its own, is running on this storage. Give both "
            "the same REDIS_URL, or change this deployment's REELQ_STORAGE, or stop the other."
        )


def _claim() -> bool:
    """Ask to become the storage's owner, and return whether this Redis now is the owner.

    The request is written to storage. A deployment that is running there removes it. If the request
    is still there after `CLAIM_SECONDS`, this Redis takes over.
    """
    me, deed = _me(), require_pair()
    if deed.owner == me:
        return True
    _write(deed.but(claimant=me))
    deadline = time.monotonic() + CLAIM_SECONDS
    while time.monotonic() < deadline:
        time.sleep(0.2)
        deed = _read() or deed
        if deed.claimant != me:
            return deed.owner == me
    _write(deed.but(owner=me, claimant=None))
    return True


def _me() -> Holder:
    while not (found := redis().hget(keys.DEPLOYMENT, "id")):
        redis().hsetnx(keys.DEPLOYMENT, "id", secrets.token_hex(8))
    return Holder(id=found, run=connection.run_id(redis().info("server")))


def _read() -> Deed | None:
    data = storage().read_if_there(layout.DEPLOYMENT)
    return Deed.model_validate_json(data) if data else None


def _write(deed: Deed) -> Deed:
    storage().write(layout.DEPLOYMENT, deed.model_dump_json().encode())
    return deed
