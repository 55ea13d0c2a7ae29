"""Keep an owner's token to that owner's videos.

`confine` runs before every route that needs a token. It checks the video that the URL names, and
refuses any other route unless that is marked `for_owners`. Such a route passes each owner that its
request names through `own`, and each video through `reach`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import g, request

from reelq.base import urls
from reelq.base.errors import Forbidden, no_such_video
from reelq.durability import records, restore
from reelq.workflow.video import Video
from reelq.zencoder import jobs

View = TypeVar("View", bound=Callable[..., Any])


def for_owners(view: View) -> View:
    view.__dict__["is_for_owners"] = True
    return view


def of_token() -> str | None:
    """None for a token that reaches every video, and for a request that needs no token."""
    return g.token.owner if "token" in g else None


def confine(view: Callable[..., Any] | None) -> None:
    if not (of_token() and view):
        return
    urls.may_use_buckets.set(False)
    match request.view_args:
        case {"video_id": video_id}:
            find(video_id)
        case {"number": number}:
            restore.require_restored()
            reach(jobs.find(number - number % jobs.IDS_PER_JOB).video)
        case _ if not hasattr(view, "is_for_owners"):
            raise Forbidden(
                "owners_token", "This is for the operator, and not for an owner's token."
            )


def may_reach(owner: str | None) -> bool:
    return of_token() in (None, owner)


def reach(video: Video) -> Video:
    """Another owner's video gets the same answer as one that does not exist."""
    if not may_reach(video.owner):
        raise no_such_video()
    return video


def find(video_id: str) -> Video:
    return reach(records.find(video_id))


def own(named: str | None) -> str | None:
    """The owner that a request is about: the token's, or else the one that it names."""
    if named:
        require(named)
    return of_token() or named


def require(named: str | None) -> None:
    if not may_reach(named):
        raise Forbidden("wrong_owner", f"owner: this token acts only for {of_token()!r}")
