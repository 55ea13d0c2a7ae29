"""Jinja filters for durations, times and names."""

from datetime import UTC, datetime, timedelta

from flask import Blueprint

from reelq.library import view
from reelq.playback.views import Day
from reelq.state import connection

blueprint = Blueprint("filters", __name__)


@blueprint.app_template_filter()
def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"


@blueprint.app_template_filter()
def roughly(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "h"), (60, "min")):
        if seconds >= 1.5 * size:
            return f"{round(seconds / size)} {unit}"
    return f"{max(1, round(seconds))} s"


@blueprint.app_template_filter()
def utc(time: datetime | float, form: str = "%-d %b %Y, %H:%M UTC") -> str:
    return (time if isinstance(time, datetime) else view.moment(time)).strftime(form)


@blueprint.app_template_filter()
def shortened(name: str, most: int = 70) -> str:
    """Shorten a name by cutting out its middle.

    The end is kept because it often tells similar names apart, as with an episode number.
    """
    return name if len(name) <= most else f"{name[: most // 2]}…{name[-most // 2 :]}"


@blueprint.app_template_filter()
def from_now(time: datetime) -> str:
    left = time.timestamp() - connection.clock()
    return f"in {roughly(left)}" if left > 0 else "as soon as a worker is free"


@blueprint.app_template_filter()
def last_days(days: list[Day], count: int) -> list[Day]:
    """The last `count` days up to today, with zeros for days on which nothing was watched."""
    known, today = {day.date: day for day in days}, datetime.now(UTC).date()
    dates = (today - timedelta(days=ago) for ago in reversed(range(count)))
    return [known.get(date) or Day(date=date, views=0, watched_seconds=0) for date in dates]
