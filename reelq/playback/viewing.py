"""Answer a viewer who asks for a segment by its address: find it, or have it made next and wait."""

import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from reelq.base.errors import Outage, Stale
from reelq.durability import records
from reelq.packaging.listing import Address
from reelq.playback import addresses, limits, manifests
from reelq.playback.addresses import PlannedTrack, Stretch
from reelq.state import pubsub
from reelq.state.queue import leases
from reelq.state.records import plans, videos
from reelq.workflow import watching
from reelq.workflow.output import Output
from reelq.workflow.slot import Slot
from reelq.workflow.steps import Haste, Kind, Span
from reelq.workflow.video import Video

LONGEST_WAIT = 25  # Seconds. Proxies such as Heroku's give up after 30.
AHEAD_SECONDS = 9  # How much is made beyond the segment that a viewer has asked for.
_LOOK_SECONDS = 0.5
# A background step yields the CPU to every viewer, so it is waited for only this long.
_BACKGROUND_PATIENCE = 12


def locate(video: Video, path: str, viewer: str, has_gone: Callable[[], bool]) -> str:
    """The path in storage of the segment at this address. `viewer` tells one from another."""
    if not (address := Address.parse(path)):
        raise addresses.no_such_segment()
    return _Request(PlannedTrack.of(video, address), address, viewer).answer(video, has_gone)


@dataclass
class _Request:
    track: PlannedTrack
    address: Address
    viewer: str

    @cached_property
    def stretch(self) -> Stretch:
        return next(self.track.stretches_from(self.address))

    @property
    def span(self) -> Span:
        return self.stretch.span

    def answer(self, video: Video, has_gone: Callable[[], bool]) -> str:
        if not (found := self._stored()):
            with limits.waiting(self.viewer, video.id, self.span) as turn:
                began = time.monotonic()
                if not turn.acquire(timeout=LONGEST_WAIT):
                    raise _not_ready()
                try:
                    found = self._stored() or self._wait(began, has_gone)
                finally:
                    turn.release()
        elif self.address.segment is not None:
            self._stay_ahead(video)
        return found

    def _stored(self) -> str | None:
        track, number = self.track, self.address.segment
        if not (media := plans.made_with(track.video_id, track.key, track.plan.id, self.span)):
            return None
        if number is None:
            return media.init_path(track.name)
        return media.segment_path(track.name, number - media.first)

    def _wait(self, began: float, has_gone: Callable[[], bool]) -> str:
        """It asks again at each look, since Redis may have lost the request or a step given up."""
        with pubsub.about(self.track.video_id) as changed:
            while (waited := time.monotonic() - began) < LONGEST_WAIT and not has_gone():
                changed.clear()
                video = records.find(self.track.video_id)
                if found := self._stored():
                    return found
                self._ask(video, is_patient=waited < _BACKGROUND_PATIENCE)
                changed.wait(_LOOK_SECONDS)
        self._change(
            records.find(self.track.video_id),
            lambda v, name: watching.withdraw(v, name, self.viewer, self.span),
        )
        raise _not_ready()

    def _output(self, video: Video) -> Output | None:
        """The output that can still make this plan's segments. None while it is being replaced."""
        output = video.outputs.get(self.track.plan.profile.name)
        if not output or output.plan_id != self.track.plan.id:
            raise addresses.replaced()
        manifests.require_not_stopped(output)
        return None if output.name in video.remakes else output

    def _ask(self, video: Video, *, is_patient: bool) -> None:
        if not (output := self._output(video)):
            return
        slot = watching.holder(video, output.name, self.span)
        if slot and slot.token and not slot.step.viewer and is_patient and self._has_reached(slot):
            self._stop_it_afterwards(video, slot)
            return
        is_new = watching.is_in_background(output, self.span)
        if is_new and output.on_demand:
            limits.require_allowance(self.viewer)
        haste = Haste.WAITED_FOR if limits.has_precedence(self.viewer, video.id) else None
        after = self._change(
            video, lambda v, name: watching.ask(v, name, self.viewer, self.span, haste)
        )
        if after and is_new:
            limits.charge(self.viewer, self.stretch.cost, on_demand=output.on_demand)
        self._stay_ahead(after or video)

    def _has_reached(self, slot: Slot) -> bool:
        """Whether a background step has begun on the segment, which then is not taken from it."""
        if self.span.kind is Kind.SOUND or self.span.first == slot.step.first:
            return self.span.first == slot.step.first
        before = self.track.chunk(slot.step.index).part(slot.step.first, self.span.first)
        # What it reports is about a second behind what it has decoded.
        done = leases.work_of(self.track.video_id, slot.step) + 1
        return done >= self.track.plan.time_of(before.frames)

    def _stop_it_afterwards(self, video: Video, slot: Slot) -> None:
        """A step publishes only at its end, so it is told to end with the segment."""
        if (end := self.span.end) is not None:
            self._change(video, lambda video, _: watching.shorten(video, slot, end))

    def _stay_ahead(self, video: Video) -> None:
        if not (output := video.outputs.get(self.track.plan.profile.name)):
            return
        is_open = output.plan_id == self.track.plan.id and output.name not in video.remakes
        if not (is_open and output.streams and (output.todo or output.deferred)):
            return
        stretches, seconds = [], 0.0
        for stretch in itertools.islice(self.track.stretches_from(self.address), 1, None):
            stretches.append(stretch)
            if (seconds := seconds + stretch.seconds) >= AHEAD_SECONDS:
                break
        spans = [stretch.span for stretch in stretches]
        new = [s for s in stretches if watching.is_in_background(output, s.span)]
        if not (new and limits.may_look_ahead(self.viewer, video.id)):
            return
        if self._change(video, lambda v, name: watching.stay_ahead(v, name, self.viewer, spans)):
            limits.charge(self.viewer, sum(s.cost for s in new), on_demand=output.on_demand)

    def _change(self, video: Video, decide: Callable[[Video, str], Video]) -> Video | None:
        """None if it would change nothing, which the record at hand usually shows."""

        def if_still_open(video: Video, _: float) -> Video:
            if not (output := self._output(video)):
                raise Stale
            return decide(video, output.name)

        with suppress(Stale):
            if_still_open(video, 0)
            return videos.change(video.id, if_still_open)
        return None


def _not_ready() -> Outage:
    return Outage("not_ready", "This part of the video is still being encoded.", retry_after=1)
