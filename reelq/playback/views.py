"""View analytics: count players' reports in Redis, and compute a video's figures from the counts.

A "cut" is the time range of a source file that the video shows after trimming. A video gets a new
cut when it is trimmed again or its source is replaced. A video has these counters:

    views <day>      the number of views that began on that day
    seconds <day>    the seconds watched on that day
    stalled          the seconds that players spent rebuffering
    startup <n>      the number of views that took about `_STARTUP_STEP ** n` milliseconds to start
    <cut> views      the number of views of that cut
    <cut> <n>        the number of views that saw hundredth number n (0 to 99) of that cut
"""

import hmac
import json
import math
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from reelq.base.record import Options, Record
from reelq.durability import counts as totals
from reelq.settings import settings
from reelq.state import counts, keys
from reelq.state.connection import redis
from reelq.workflow.output import Output
from reelq.workflow.video import Video

NAME = "views"  # The last path segment of the URL to which players send their viewing statistics.
# The most views of one video that are counted from one IP address in an hour. It is generous,
# because a whole classroom may share an IP address.
MOST_VIEWS_PER_HOUR = 100
# One view adds at most this multiple of the video's length to the video's total watch time.
MOST_TIMES_WATCHED = 3
_STARTUP_STEP = 1.05
Seconds = Annotated[float, Field(ge=0, le=10**6)]

_COUNT = f"""
{counts.ADD}
local function count(r)
  local state, gains = redis.call('GET', r.view), {{}}
  local seconds, stalled, cut, seen, is_counted = 0, 0, '', '', false
  if state then
    seconds, stalled, cut, seen, is_counted = unpack(cjson.decode(state))
  else
    local begun = redis.call('INCR', r.client)
    if begun == 1 then redis.call('EXPIRE', r.client, 3600) end
    if begun > {MOST_VIEWS_PER_HOUR} then return end
  end
  if not is_counted then
    for _, name in ipairs(r.once) do gains[name], is_counted = 1, true end
  end
  if r.cut ~= '' and r.cut ~= cut then
    cut, seen, gains[r.cut .. ' views'] = r.cut, string.rep('0', 100), 1
  end
  for _, part in ipairs(r.hundredths) do
    for n = part[1], part[2] - 1 do
      if string.byte(seen, n + 1) == 48 then gains[cut .. ' ' .. n] = 1 end
    end
    seen = seen:sub(1, part[1]) .. string.rep('1', part[2] - part[1]) .. seen:sub(part[2] + 1)
  end
  local watched = math.max(0, math.min(r.seconds, r.most - seconds))
  local waited = math.max(0, math.min(r.stalled, math.max(60, r.most) - stalled))
  if watched > 0 then gains['seconds ' .. r.day] = watched end
  if waited > 0 then gains.stalled = waited end
  state = cjson.encode({{seconds + watched, stalled + waited, cut, seen, is_counted}})
  redis.call('SET', r.view, state, 'EX', 3600)
  if next(gains) then add_counts(r.video, gains, {counts.SAVE_AFTER}) end
  if r.owner ~= '' and watched > 0 then
    add_counts(r.owner, {{[r.month] = watched}}, {counts.SAVE_AFTER})
  end
end
for _, report in ipairs(cjson.decode(ARGV[1])) do count(report) end
"""


class Report(Options):
    """A player's report of what happened in one viewing of a video, since its previous report."""

    view: str = Field(min_length=8, max_length=64)
    watched: list[tuple[Seconds, Seconds]] = Field(default_factory=list, max_length=200)
    startup: Seconds | None = None
    stalled: Seconds = 0
    # True if an earlier report of this viewing was received, so it is not counted as a new view.
    continued: bool = False
    # The id of the encode (output) that is playing, which may since have been replaced. None means
    # the encode that viewers now get by default.
    output: str | None = Field(None, max_length=32)


class Cut(NamedTuple):
    source: str
    start: float
    seconds: float

    @classmethod
    def of(cls, output: Output) -> "Cut":
        return cls(output.source[:6], round(output.window.start, 2), round(output.seconds or 0, 2))

    @property
    def name(self) -> str:
        return "/".join(map(str, self))


class Watched(NamedTuple):
    """The few facts about a video that are needed to count its views.

    A `Cut` is the time range of a source file that one encode shows. `present` is the cut of the
    encode that viewers now get by default.
    """

    id: str
    owner: str | None
    present: Cut
    # Maps the output id of each of the video's encodes to the time range that it shows.
    cuts: Mapping[str, Cut]

    @classmethod
    def of(cls, video: Video) -> "Watched":
        cuts = {key: Cut.of(output) for key, output in video.outputs.items()}
        return cls(video.id, video.owner, cuts[video.main_output.id], cuts)


def prepared(report: Report, video: Watched, address: str) -> dict[str, Any]:
    """Convert a player's viewing report into input for the Lua script that counts views.

    `address` is the client's IP address, of which Redis gets only an HMAC.
    """
    cut = video.cuts.get(report.output) if report.output else video.present
    length, now = (cut or video.present).seconds, time.time()
    parts = [(start, min(end, length)) for start, end in report.watched if start < min(end, length)]
    day = time.strftime("%Y-%m-%d", time.gmtime(now))
    once = [] if report.continued else [f"views {day}"]
    if once and report.startup is not None:
        milliseconds = min(max(1000 * report.startup, 1), 600_000)
        once.append(f"startup {round(math.log(milliseconds, _STARTUP_STEP))}")
    hundredths = [(int(100 * a / length), min(100, math.ceil(100 * b / length))) for a, b in parts]
    return {
        "view": keys.view(_digest(f"{video.id} {report.view}")),
        "client": keys.views_begun(_digest(f"{video.id} {day} {address}")),
        "video": counts.of_video(video.id),
        "owner": counts.of_owner(video.owner) if video.owner else "",
        "day": day,
        "month": counts.monthly("watched", now),
        "once": once,
        "cut": cut.name if cut else "",
        "hundredths": hundredths if cut else [],
        "seconds": sum(end - start for start, end in parts),
        "stalled": report.stalled,
        "most": MOST_TIMES_WATCHED * length,
    }


def _digest(text: str) -> str:
    return hmac.digest(settings().key("views"), text.encode(), "sha256").hex()[:20]


def count(reports: Sequence[dict[str, Any]]) -> None:
    redis().eval(_COUNT, 0, json.dumps(reports))


class Day(Record):
    date: date
    views: int
    watched_seconds: float


class Figures(Record):
    views: int
    watched_seconds: float = Field(description="Seconds of video watched, whatever the speed.")
    days: list[Day] = Field(description="In UTC, oldest first. Days with nothing are left out.")
    retention: list[float] = Field(
        description="For each hundredth of the video as it is now, the share of views that saw it."
    )
    retention_views: int = Field(
        description="The views that `retention` is based on: those of the current source."
    )
    median_startup_seconds: float | None = Field(
        description="The time from pressing Play to the first frame."
    )
    stalled_share: float | None = Field(
        description="Time spent rebuffering, as a share of watching plus rebuffering."
    )


def figures(video: Video) -> Figures:
    [counted] = totals.read([counts.of_video(video.id)])
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for name, value in counted.items():
        group, _, member = name.partition(" ")
        groups[group][member] = value
    views, seconds, stalled = groups["views"], groups["seconds"], counted.get("stalled", 0)
    present = Cut.of(video.main_output)
    cuts = {
        Cut(parts[0], float(parts[1]), float(parts[2])): seen
        for name, seen in groups.items()
        if (parts := name.split("/"))[0] == present.source
    }
    waited_and_watched = stalled + sum(seconds.values())
    return Figures(
        views=round(sum(views.values())),
        watched_seconds=round(sum(seconds.values()), 3),
        days=[
            Day(
                date=date.fromisoformat(day),
                views=round(views.get(day, 0)),
                watched_seconds=seconds.get(day, 0),
            )
            for day in sorted(views.keys() | seconds.keys())
        ],
        retention=[
            _share_that_saw(present.start + present.seconds * (n + 0.5) / 100, cuts)
            for n in range(100)
        ],
        retention_views=round(sum(seen.get("views", 0) for seen in cuts.values())),
        median_startup_seconds=_median_startup(groups["startup"]),
        stalled_share=round(stalled / waited_and_watched, 4) if waited_and_watched else None,
    )


def _share_that_saw(moment: float, cuts: Mapping[Cut, Mapping[str, float]]) -> float:
    """The fraction of views that included `moment`, a time in seconds in the source file.

    `cuts` has view counts for each trim that the video has had. Views of a trim that excludes
    `moment` are ignored.
    """
    saw = could = 0.0
    for cut, seen in cuts.items():
        if cut.start <= moment < cut.start + cut.seconds:
            saw += seen.get(str(int(100 * (moment - cut.start) / cut.seconds)), 0)
            could += seen.get("views", 0)
    return round(min(1, saw / could), 4) if could else 0


def _median_startup(histogram: Mapping[str, float]) -> float | None:
    left = sum(histogram.values()) / 2
    for step in sorted(histogram, key=int):
        if (left := left - histogram[step]) <= 0:
            return round(_STARTUP_STEP ** int(step) / 1000, 3)
    return None
