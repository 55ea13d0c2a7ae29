"""Restrict an API token that was made for one owner (a user of the site) to that owner's videos.

`confine` runs before every route that needs a token. If the URL names a video or a Zencoder job,
`confine` checks who owns it. Any other route refuses such a token, unless the route is marked
`for_owners`. A marked route must do its own checks: it calls `own` on each owner name in the
request, and `reach` on each video.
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
    """The owner to whose videos the request's API token is limited.

    None if the token is not limited to an owner, or the request has no token.
    """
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
                "owners_token", "An owner's token cannot use this route. Use a token with no owner."
            )


def may_reach(owner: str | None) -> bool:
    return of_token() in (None, owner)


def reach(video: Video) -> Video:
    """Return the video if the request's API token may access it.

    Another owner's video gives the same 404 as a video that does not exist.
    """
    if not may_reach(video.owner):
        raise no_such_video()
    return video


def find(video_id: str) -> Video:
    return reach(records.find(video_id))


def own(named: str | None) -> str | None:
    """The owner on whose behalf the request acts, given the owner `named` in the request, if any.

    An API token that is limited to one owner always acts for that owner, and gets a 403 if the
    request names another. Any other token acts for `named`.
    """
    if named:
        require(named)
    return of_token() or named


def require(named: str | None) -> None:
    if not may_reach(named):
        raise Forbidden("wrong_owner", f"owner: this token acts only for {of_token()!r}")
