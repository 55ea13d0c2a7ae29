"""Routes for each owner's usage (storage, encoded and watched seconds) and quota.

An owner is the user of the calling site to whom a video belongs.
"""

from concurrent.futures import ThreadPoolExecutor

from pydantic import Field

from reelq.base.errors import NotFound
from reelq.base.record import Record
from reelq.durability import counts as totals
from reelq.durability import restore
from reelq.ingest import quotas
from reelq.ingest.options import OwnerName
from reelq.ingest.quotas import Quota
from reelq.state import counts, usage
from webapp.api.blueprint import OWNERS, Query, api
from webapp.server import owners


class OfOwner(Record):
    name: OwnerName


class Paging(Query):
    cursor: OwnerName | None = Field(None, description="An earlier page's `next`.")
    limit: int = Field(50, ge=1, le=200)


class Month(Record):
    month: str = Field(description="In UTC, such as `2027-01`.")
    encoded_seconds: float = Field(
        description="Seconds of video encoded, counted once per profile."
    )
    watched_seconds: float = Field(description="Seconds watched, as reported by players.")


class OwnerView(Record):
    name: str
    videos: int = Field(description="The number of videos, in any state.")
    stored_bytes: int = Field(description="The total for the owner's videos.")
    max_videos: int | None
    max_stored_bytes: int | None
    months: list[Month] = Field(description="Oldest first. Deleted videos stay counted.")


class OwnerPage(Record):
    owners: list[OwnerView]
    next: str | None = Field(description="The next page's `cursor`.")


def _months(counted: dict[str, float]) -> list[Month]:
    return [
        Month(
            month=month,
            encoded_seconds=counted.get(f"encoded {month}", 0),
            watched_seconds=counted.get(f"watched {month}", 0),
        )
        for month in sorted({name.split()[1] for name, count in counted.items() if count})
    ]


def _shown(names: list[str]) -> list[OwnerView]:
    restore.require_restored()
    with ThreadPoolExecutor(8) as threads:
        limits = list(threads.map(quotas.read, names))
    counted = totals.read(list(map(counts.of_owner, names)))
    return [
        OwnerView(
            name=name,
            videos=stored.videos,
            stored_bytes=stored.bytes,
            months=_months(each),
            **quota.model_dump(),
        )
        for name, stored, quota, each in zip(
            names, usage.stored_by(names), limits, counted, strict=True
        )
    ]


@api.get("/owners", tags=[OWNERS], responses={200: OwnerPage})
@owners.for_owners
def list_owners(query: Paging) -> OwnerPage:
    """List the owners, sorted by name. A token limited to one owner lists only that owner."""
    if own := owners.of_token():
        return OwnerPage(owners=_shown([own]), next=None)
    restore.require_restored()
    names = usage.owners(query.cursor, query.limit + 1)
    page = names[: query.limit]
    return OwnerPage(owners=_shown(page), next=page[-1] if len(names) > query.limit else None)


@api.get("/owners/<path:name>", tags=[OWNERS], responses={200: OwnerView})
@owners.for_owners
def get_owner(path: OfOwner) -> OwnerView:
    """Get an owner's usage and quota. An owner who has never had a video shows zero usage."""
    if not owners.may_reach(path.name):
        raise NotFound("not_found", "There is no such owner.")
    return _shown([path.name])[0]


@api.put("/owners/<path:name>", tags=[OWNERS], responses={200: OwnerView})
def set_quota(path: OfOwner, body: Quota) -> OwnerView:
    """Set an owner's quota.

    Any limit that the request omits is removed. Lowering a limit deletes no videos.
    """
    quotas.write(path.name, body)
    return _shown([path.name])[0]
