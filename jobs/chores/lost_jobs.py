"""Send again any step whose job has gone missing from its queue."""

from reelq.log import log
from reelq.state import dispatch, indexes, keys, timers, videos
from reelq.state.connection import clock


class Resender:
    """A job is out of its queue for a moment before it is claimed, so it must be missed twice."""

    def __init__(self) -> None:
        self.missed: dict[tuple[str, str, int], float] = {}

    def __call__(self) -> None:
        now = clock()
        self.missed = {job: time for job, time in self.missed.items() if time > now - 60}
        for video in videos.load_many(timers.take(keys.DUE, again_in=indexes.QUEUEING_GRACE)):
            for name, slot in video.slots.items():
                if slot.token or slot.due > now or dispatch.is_on_its_way(video, slot):
                    continue
                if self.missed.pop(job := (video.id, name, slot.dispatch_id), None):
                    log.warning("job lost; sent again", video=video.id, step=name)
                    dispatch.send(video, slot, now)
                else:
                    self.missed[job] = now
