"""Copy changed videos to storage, and tidy those that are at rest."""

from reelq.base.errors import StorageError
from reelq.log import log
from reelq.service import tidy
from reelq.state import keys, timers

UPGRADES_AT_ONCE = 20


def changed_videos() -> None:
    _each_due(keys.UNSAVED, limit=200)


def format_1_videos() -> None:
    """A few at a time, so that upgrading a large library leaves the machine to its real work."""
    _each_due(keys.UPGRADING, limit=UPGRADES_AT_ONCE)


def _each_due(timer: str, limit: int) -> None:
    """One video whose files cannot be read or written must not keep the others unsaved."""
    for video_id in timers.take(timer, again_in=10, limit=limit):
        try:
            tidy.save_and_tidy(timer, video_id)
        except (StorageError, ValueError, KeyError) as error:
            log.warning("not saved yet", video=video_id, error=str(error))
