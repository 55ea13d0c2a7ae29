"""Estimate how much work is left, for an autoscaler. It is 0 exactly when no step could run."""

from reelq.planning.chunks import SEGMENT_SECONDS
from reelq.state import keys
from reelq.state.connection import redis
from reelq.state.queue import lines, stats
from reelq.state.records import videos
from reelq.workflow.output import Output
from reelq.workflow.task import PRIORITIES
from reelq.workflow.video import Video

# To estimate the work left, this many videos are picked at random from each sorted set of waiting
# or active videos. The estimate for a larger set is extrapolated from the sample.
_SAMPLE = 50
# The bitrate, typical of a phone's 1080p, used to guess a source's duration from its file size
# until ffprobe has read it.
_USUAL_BYTES_PER_SECOND = 1_500_000
_USUAL_SECONDS = 60  # The duration assumed for a source that has not been downloaded yet.
_OPENING_SECONDS = 3 * SEGMENT_SECONDS


def worker_seconds() -> float:
    """Estimate how many seconds one worker would need for all the work that is left.

    That is the seconds of video still to encode, times the average time that a worker has so far
    taken to encode one second of video.
    """
    so_far, left = stats.totals(), 0.0
    cost = (so_far["worker_seconds"] + _USUAL_SECONDS) / (
        so_far["encoded_seconds"] + _USUAL_SECONDS
    )
    for key in (
        key(p, line) for key in (keys.busy, keys.waiting) for p in PRIORITIES for line in keys.LINES
    ):
        count, members = redis().pipeline().zcard(key).zrandmember(key, _SAMPLE).execute()
        if sample := videos.load_many(list(map(lines.video_in, members))):
            left += count * sum(max(1, _seconds_left(video)) for video in sample) / len(sample)
    return max(1, left * cost) if left else 0


def _seconds_left(video: Video) -> float:
    wanted = {o.id: o for version in (video.live, video.latest) for o in video.outputs_of(version)}
    return sum(_of_output(video, output) for output in wanted.values() if not output.state.settled)


def _of_output(video: Video, output: Output) -> float:
    if output.outline:
        return max(0, output.work_total - output.work_done)
    source = video.source_of(output)
    seconds = source.facts.get("duration_in_ms", 0) / 1000 or source.size / _USUAL_BYTES_PER_SECOND
    seconds = min(seconds or _USUAL_SECONDS, output.clip.stop - output.clip.start)
    return float(min(seconds, _OPENING_SECONDS) if output.recipe.on_demand else seconds)
