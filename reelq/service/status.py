"""A video with what only Redis knows at this moment: its progress, place in line and ETA."""

from reelq import view
from reelq.schema import VideoView
from reelq.state import admission, leases, stats
from reelq.state.connection import clock
from reelq.workflow.video import Video


def live(
    video: Video, base_url: str | None = None, expires: int | None = None, *, download: bool = True
) -> VideoView:
    work, position, eta = leases.running_work(video), admission.position(video), None
    if position and (pace := stats.seconds_per_video()):
        eta = round(position * pace)
    elif video.started_at and not video.state.settled and (done := view.progress(video, work)):
        eta = round((clock() - video.started_at) * (1 - done) / done)
    return view.show(
        video,
        base_url,
        running=work,
        queue_position=position,
        eta_seconds=eta,
        expires=expires,
        download=download,
    )
