"""The part of a playback URL that grants access: unguessable and, if private, signed."""

import hmac
import re
import time

from reelq import links
from reelq.base.errors import no_such_video
from reelq.service import deployment, records, recovery
from reelq.state import listing
from reelq.workflow.video import Video
from webapp.access import Forbidden

_ACCESS = re.compile(r"([0-9a-f]{20,32})(?:\.(\d{1,12})\.([0-9a-f]{32}))?", re.ASCII)


def granted(access: str) -> tuple[str, int | None]:
    """What the URL names and, if it is signed, for how many more seconds."""
    if not (parts := _ACCESS.fullmatch(access)):
        raise no_such_video()
    subject, expires, signature = parts.groups()
    if not expires:
        return subject, None
    if not hmac.compare_digest(signature, links.signature(subject, int(expires))):
        raise Forbidden("bad_signature", "This link is not valid.")
    if (left := int(expires) - time.time()) <= 0:
        raise Forbidden("link_expired", "This link has expired.")
    return subject, int(left) + 1


def find_video(play_key: str, left: int | None) -> Video:
    deployment.require()
    if not (video_id := listing.id_for_play_key(play_key)):
        recovery.require_restored()
        video_id = listing.id_for_play_key(play_key)
    if not video_id:
        raise no_such_video()
    video = records.find(video_id)
    if video.private and left is None:
        raise Forbidden("signature_needed", "This video is private, so its link must be signed.")
    return video
