"""Whether a key's absence from Redis can be trusted, or a restore from storage is needed first.

A restore is needed after a Redis restart or failover, which can roll data back, and after Redis has
evicted a hash used for lookups, such as the one for API tokens. The restore compares Redis with
storage, and then writes the Redis server's run id to the key `RESTORED`.
"""

import secrets
from typing import NamedTuple

from reelq.state import keys
from reelq.state.connection import redis, run_id
from reelq.workflow.video import FORMAT_VERSION

# The name of a sentinel field that is kept in each Redis hash used for lookups, such as the one for
# API tokens. If Redis evicts such a hash and a later write recreates it, the missing sentinel shows
# that the hash is incomplete.
WHOLE = "is whole"
_TABLES = (keys.PLAY_KEYS, keys.ONCE, keys.TOKENS)
# Set KEYS[1] to ARGV[2] if it still holds ARGV[1].
_FINISH = """
if redis.call('GET', KEYS[1]) == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2]) end
"""


class Restore(NamedTuple):
    mark: str
    mark_when_done: str
    mends_indexes: bool


def _look() -> tuple[str | None, str, bool]:
    """Read the three facts that decide whether Redis must be restored from storage.

    They are the current value of the key `RESTORED`, the value that the key would have after a
    finished restore of this Redis server process, and whether the hashes used for lookups
    (`_TABLES`) have all escaped eviction.
    """
    pipe = redis().pipeline(transaction=False).get(keys.RESTORED).info("server")
    for table in _TABLES:
        pipe.hexists(table, WHOLE)
    mark, server, *tables = pipe.execute()
    return mark, f"{FORMAT_VERSION} {run_id(server)}", all(tables)


def is_restored() -> bool:
    mark, wanted, is_whole = _look()
    return mark == wanted and is_whole


def doubt(*, indexes: bool = False) -> None:
    """Mark Redis as possibly out of date, so that it is compared with storage and restored.

    With `indexes`, missing index entries are also rebuilt. If a restore is already running, another
    follows it.
    """
    mark = redis().get(keys.RESTORED) or "mending"
    must_mend = indexes or mark.startswith("mending")
    redis().set(keys.RESTORED, "mending soon" if must_mend else "comparing soon")


def begin_restore() -> Restore:
    mark, wanted, is_whole = _look()
    was_damaged = mark is None or mark.startswith("mending")
    mends_indexes = was_damaged or not is_whole
    mark = f"{'mending' if mends_indexes else 'comparing'} {secrets.token_hex(4)}"
    pipe = redis().pipeline().set(keys.RESTORED, mark)
    for table in _TABLES:
        pipe.hset(table, WHOLE, "")
    pipe.execute()
    return Restore(mark, wanted, mends_indexes)


def finish_restore(restore: Restore) -> None:
    """Mark Redis as restored, unless it lost data again meanwhile and needs another restore."""
    redis().eval(_FINISH, 1, keys.RESTORED, restore.mark, restore.mark_when_done)


def eviction_problem() -> str | None:
    memory = redis().info("memory")
    policy = memory.get("maxmemory_policy", "noeviction")
    if not memory.get("maxmemory") or policy == "noeviction":
        return None
    return f"it evicts keys when it is full ({policy}); set maxmemory-policy to noeviction"
