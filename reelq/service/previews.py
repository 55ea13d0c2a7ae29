"""A small picture of a video that has no poster yet, from what its first chunks have kept."""

import io

from reelq.base.errors import NotFound
from reelq.media import thumbnails
from reelq.state import plans
from reelq.storage import layout, storage
from reelq.workflow import published
from reelq.workflow.steps import Kind, Span, step_name
from reelq.workflow.video import Video

_CHUNKS = 3  # The first alone is often a fade from black.


def exists(video: Video) -> bool:
    main = video.main_output
    if published.poster(video) or not (main.outline and main.outline.chunks and main.work_done):
        return False
    return step_name(main.name, Kind.CHUNK) not in main.needed_to_play


def jpeg(video: Video) -> bytes:
    main, images = video.main_output, []
    for index in range(_CHUNKS):
        if made := plans.made_with(video.id, main.key, main.plan_id or "", Span(Kind.CHUNK, index)):
            data = storage().read_if_there(layout.media(video) + made.thumbnails_path)
            images += thumbnails.split(plans.plan(video.id, main.key), data or b"")
    if not images:
        raise NotFound("not_found", "Nothing of the video's picture has been encoded yet.")
    file = io.BytesIO()
    max(images, key=thumbnails.liveliness).save(file, "JPEG", quality=90)
    return file.getvalue()
