"""The changes to what a video is called, who may see it, and the files that users add to it."""

from reelq.base.errors import NotFound, Stale
from reelq.workflow import lifecycle, published
from reelq.workflow.addressees import Webhook
from reelq.workflow.file import File, Role
from reelq.workflow.video import Video

ARRIVAL_SECONDS = 600  # How long a request may take to store a file that it has announced.
SOURCE_FOLDER = "source-"  # It starts the name of a folder in which a new source arrives.


def set_webhook(video: Video, url: str | None) -> Video:
    others = tuple(webhook for webhook in video.webhooks if webhook.style != "standard")
    return video.but(webhooks=(Webhook(url=url), *others) if url else others)


def set_private(video: Video, *, private: bool) -> Video:
    """Access changes now. `service/moving.py` then moves the files to where they belong."""
    if private == video.private:
        return video
    return video.but(private=private, move="clearing" if video.move == "copying" else "copying")


def switch_place(video: Video, now: float) -> Video:
    """Its files have been copied. Whatever is still being written to the old place is given up."""
    if video.move != "copying":
        raise Stale
    for name, slot in video.slots.items():
        if slot.token and slot.step.profile:
            video = lifecycle.hand_back(video, name, slot.token, now)
    arriving = {f: t for f, t in video.leftovers.arriving.items() if f.startswith(SOURCE_FOLDER)}
    return video.but(move="clearing", leftovers=video.leftovers.but(arriving=arriving))


def expect(video: Video, folder: str, until: float) -> Video:
    """Announce a folder before it is written to, so that clean-up leaves it until it is used."""
    arriving = video.leftovers.arriving | {folder: until}
    return video.but(leftovers=video.leftovers.but(arriving=arriving))


def arrived(video: Video, folder: str) -> Video:
    arriving = dict(video.leftovers.arriving)
    if arriving.pop(folder, None) is None:  # Clean-up may have taken its files.
        raise Stale
    return video.but(leftovers=video.leftovers.but(arriving=arriving))


def supply(video: Video, file: File) -> Video:
    """A poster or chapters. It takes the name, and so the URL, of the one that it stands in for."""
    old = published.first(video, file.role)
    file = file.but(name=old.name) if old else file
    return video.but(supplied=video.supplied | {file.name: file})


def remove(video: Video, role: Role, name: str | None = None) -> Video:
    """The files with this role, or the one with this name. An output's own are only hidden."""
    names = {
        file.name
        for file in published.files(video)
        if file.role == role and name in (None, file.name)
    }
    if name and not names:
        raise NotFound("not_found", f"The video has no such {role}.")
    made = {file.name for output in video.outputs.values() for file in output.files.values()}
    return video.but(
        captions={n: file for n, file in video.captions.items() if n not in names},
        supplied={n: file for n, file in video.supplied.items() if n not in names},
        hidden=tuple(sorted({*video.hidden, *names & made})),
    )
