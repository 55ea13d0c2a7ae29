"""The HTML that puts a video's player on another site."""

from html import escape

# The width and height in pixels of an audio-only player, which shows only its controls.
SOUND_SIZE = 640, 112
_LONGEST_SIDE = 640


def size(
    shape: tuple[int, int] | None, max_width: int | None = None, max_height: int | None = None
) -> tuple[int, int]:
    if not shape:
        width, height = SOUND_SIZE
        return min(width, max_width or width), min(height, max_height or height)
    width, height = shape
    limits = _LONGEST_SIDE / max(shape), (max_width or width * _LONGEST_SIDE) / width
    scale = min(*limits, (max_height or height * _LONGEST_SIDE) / height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def code(url: str, shape: tuple[int, int] | None, fixed: tuple[int, int] | None = None) -> str:
    """HTML for an iframe that is as wide as its parent element, in the video's aspect ratio.

    `shape` is the video's width and height, or None for audio. If `fixed` (a width and height) is
    given, the iframe grows no wider than that. The width and height attributes are for sites that
    strip the style attribute.
    """
    width, height = fixed or size(shape)
    style = f"width:100%;max-width:{width}px" if fixed else "width:100%"
    if shape:
        style += f";height:auto;aspect-ratio:{shape[0]}/{shape[1]};max-height:90vh"
    return (
        f'<iframe src="{escape(url)}" width="{width}" height="{height}" style="{style};border:0" '
        'title="Video player" allow="autoplay; fullscreen; picture-in-picture"></iframe>'
    )
