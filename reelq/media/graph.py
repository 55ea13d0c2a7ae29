"""Describe a filter graph, and compile it into ffmpeg's arguments.

This is the only module that imports ffmpeg-python, which labels the links and escapes the values.
That library has no timeouts or type hints, so it only builds the arguments. `reelq.media.process`
runs the command.
"""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import ffmpeg as ffmpeg_python

from reelq.media.ffmpeg import Arguments, Options

Value = str | float | Fraction


class Filter(NamedTuple):
    name: str
    options: dict[str, Value]


def step(name: str, /, **options: Value) -> Filter:
    """Describe one ffmpeg filter, such as `step("scale", w=640, h=360)`.

    Options must be given by name, as ffmpeg-python escapes positional ones twice.
    """
    return Filter(name, options)


@dataclass(frozen=True)
class Output:
    _node: Any


@dataclass(frozen=True)
class Stream:
    """A video or audio stream at one point of the graph.

    A filter's output can be used only once; `split` makes copies.
    """

    _node: Any

    def through(self, *filters: Filter) -> "Stream":
        node = self._node
        for name, options in filters:
            node = node.filter(name, **options)
        return Stream(node)

    def joined(self, *others: "Stream", by: Filter) -> "Stream":
        """Apply a filter that has several inputs, of which this stream is the first."""
        nodes = [stream._node for stream in (self, *others)]
        return Stream(ffmpeg_python.filter(nodes, by.name, **by.options))

    def split(self, count: int) -> list["Stream"]:
        copies = self._node.filter_multi_output("split")
        return [Stream(copies[number]) for number in range(count)]

    def planes(self) -> list["Stream"]:
        """Split a video stream into three grey streams: its Y, U and V planes."""
        planes = self._node.filter_multi_output("extractplanes", planes="y+u+v")
        return [Stream(planes[number]) for number in range(3)]

    def output(self, target: str | Path, options: Options) -> Output:
        return Output(self._node.output(str(target), **options))


def track(inputs: Arguments, which: int | str) -> Stream:
    """One track of an ffmpeg input, as the start of a filter graph.

    `inputs` is the input's options, then `-i` and its path or URL. `which` is a stream specifier,
    such as 0 or "v".
    """
    # ffmpeg-python would sort an input's options, and cannot repeat one. So all the arguments are
    # passed as a tuple in place of the file name, which the library never inspects. `command`
    # unpacks the tuple after compiling.
    return Stream(ffmpeg_python.input(tuple(inputs))[str(which)])


def command(*outputs: Output) -> Arguments:
    """The arguments for `ffmpeg.run` that make these outputs, in this order."""
    _program, *compiled = ffmpeg_python.merge_outputs(*(out._node for out in outputs)).compile()
    arguments: Arguments = []
    for argument in compiled:
        if isinstance(argument, tuple):
            arguments[-1:] = argument  # the tuple's own `-i` replaces ffmpeg-python's
        else:
            arguments.append(argument)
    return arguments
