"""Remove the files of a video that nothing refers to: those of lost attempts and passing stages."""

from collections.abc import Iterator

from reelq.base.errors import NotFound
from reelq.durability import records
from reelq.library import spoken
from reelq.state import keys, timers
from reelq.state.connection import redis
from reelq.state.records import fields, videos
from reelq.state.records.fields import Fields
from reelq.storage import layout, storage
from reelq.workflow import published
from reelq.workflow.video import Video


def save_and_tidy(timer: str, video_id: str) -> None:
    """Deal with a video that is due in `timer`, and take it out unless it has changed meanwhile."""
    asked = redis().zscore(timer, video_id)
    try:
        commit = _save_and_tidy(video_id)
        timers.clear_unless_moved(timer, video_id, asked)
        if videos.load_with_commit(video_id)[1] != commit:
            timers.start_unless_sooner(keys.UNSAVED, video_id, videos.SAVE_EVERY)
    except NotFound:
        timers.clear(timer, video_id)


def _save_and_tidy(video_id: str) -> str | None:
    """Gives the commit that has been dealt with.

    A file that was there before the hash was read, and that the hash neither uses nor expects,
    can never come into use. It is removed only if storage has that very state too, because the
    hash may come from a Redis that has gone back in time.
    """
    records.find(video_id)  # It is restored if Redis has lost it.
    video, commit = videos.load_with_commit(video_id)
    if spoken.index(video, commit):
        video, commit = videos.load_with_commit(video_id)
    if not records.is_quiet(video):
        # If it is at rest, no further change may come to ask for the tidying that is put off.
        return commit if records.save(video_id) == commit and not video.is_at_rest else None
    if video.move:  # The end of the move is a change, which asks for tidying again.
        return commit if records.save(video_id) == commit else None
    stored = list(_stored(video))
    content = videos.whole_hash(video_id)
    if not commit == content["commit"] == records.save(video_id):
        return None
    storage().delete(*unused(stored, content))
    return commit


def _stored(video: Video) -> Iterator[str]:
    for prefix in (layout.home(video.id), layout.media(video)):
        yield from storage().keys(prefix)
        yield from (f"{prefix}{name}/" for name in storage().folders(prefix))


def unused(stored: list[str], content: Fields) -> list[str]:
    """Among these files and folders, those that a video with no work under way can do without."""
    video = fields.video_in(content)
    media = layout.media(video)
    kept = {source.key or "" for source in video.sources}
    kept |= {block.key for source in video.sources for block in source.blocks}
    paths = [file.path for file in published.users_files(video)]
    whole_folders, at_home = set(video.leftovers.arriving), set(video.leftovers.arriving)
    for output in video.every_output:
        if output.speech and not output.checked:  # A retry goes on from these.
            at_home |= {output.speech.folder, *output.speech.heard.values()}
        paths += [file.stored_path for file in output.files.values()]
        presentation = fields.read_presentation(output.key, fields.reader(content))
        if presentation and not output.whole:  # A retry, or a viewer, goes on from these.
            kept.add(presentation.plan.input)
            whole_folders |= {each.folder for each in presentation.media}
        elif presentation and output.hls:
            paths += presentation.paths
    for key, retired in video.leftovers.retired.items():
        presentation = fields.read_presentation(key, fields.reader(content))
        paths += [file.stored_path for file in retired.output.files.values()]
        if presentation and not retired.output.whole:
            whole_folders |= {each.folder for each in presentation.media}
        elif presentation and retired.output.hls:
            paths += presentation.paths
    kept |= {media + path for path in paths}
    kept |= {_top_folder(key) for key in kept}
    spared = {f"{media}{folder}/" for folder in whole_folders}
    spared |= {f"{layout.home(video.id)}{folder}/" for folder in at_home}
    return [key for key in stored if key not in kept and _top_folder(key) not in spared]


def _top_folder(key: str) -> str:
    """The folder directly under the video's own, such as media/<play key>/<attempt>/."""
    return "/".join(key.split("/")[:3]) + "/"
