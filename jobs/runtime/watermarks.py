"""Fetch a watermark that a profile names by its URL."""

import base64

from reelq.base.errors import BadInput, Fault
from reelq.media import watermark
from reelq.outbound.download import small_file
from reelq.planning.profile import Profile


def with_image(profile: Profile) -> Profile:
    """The plan holds the image itself, so that every chunk gets the same one."""
    if not (profile.watermark and profile.watermark.url):
        return profile
    try:
        image = base64.b64encode(_fetch(profile.watermark.url)).decode()
    except Fault as fault:
        raise type(fault)("watermark_failed", f"Fetching the watermark: {fault.message}") from None
    watermark.load(profile.watermark.but(image=image))
    return profile.but(watermark=profile.watermark.but(image=image, url=None))


def _fetch(url: str) -> bytes:
    content = small_file(url, watermark.MOST_BYTES)
    if len(content) > watermark.MOST_BYTES:
        raise BadInput("too_large", "It is over 1 MB.")
    return content
