"""The progress bar on a video's page that shows which parts of the video are encoded so far."""

import itertools
from typing import NamedTuple

from reelq.state.records import plans
from reelq.workflow import pipelines
from reelq.workflow.output import Output
from reelq.workflow.task import Kind
from reelq.workflow.video import Video

# The most cells that the progress bar draws one by one. Above this, adjacent cells in the same
# state are merged.
MOST_CELLS = 80


class Cell(NamedTuple):
    """One cell of the encoding progress bar: a stretch of video that is done, running or waiting.

    `start` and `width` are percentages of the encoded video's length.
    """

    start: float
    width: float
    state: str


def of(video: Video, output: Output) -> list[Cell]:
    if not output.outline or output.recipe.format == "gif":
        return []
    presentation = plans.presentation(video.id, output)
    plan = presentation.plan
    stretches = [(presentation.chunk_of(made), "done") for made in presentation.chunks]
    left = [(slot.step, "running" if slot.token else "waiting") for slot in video.slots_of(output)]
    left += [
        (run, "waiting")
        for run in (
            *output.todo,
            *(pipelines.after_the_opening(output, video.source) if output.is_on_demand else ()),
        )
    ]
    for run, state in left:
        if run.kind is Kind.CHUNK:
            chunks = plan.chunks[run.index : run.index + run.count]
            stretches += [(chunk.part(run.first, run.end), state) for chunk in chunks]
    cells = sorted(
        Cell(100 * chunk.start / plan.frames, 100 * chunk.frames / plan.frames, state)
        for chunk, state in stretches
    )
    if len(cells) <= MOST_CELLS:
        return cells
    runs = (list(run) for _, run in itertools.groupby(cells, lambda cell: cell.state))
    return [run[0]._replace(width=sum(cell.width for cell in run)) for run in runs]
