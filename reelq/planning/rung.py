"""A rung is one rendition in a bitrate ladder: a picture size, a codec and encoder settings."""

from reelq.base.record import Record
from reelq.planning.formats import RungCodec


class Size(Record):
    width: int
    height: int

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Encoding(Record):
    """A rendition's encoder settings. A GIF, or video copied from the source, has only `codec`."""

    codec: RungCodec
    preset: str = ""  # the encoder's speed preset
    crf: float = 0  # the constant quality to aim for; lower is better
    max_kbps: int | None = None
    buffer_kbits: int | None = None  # the VBV buffer: how far a burst may run ahead of `max_kbps`
    parameters: tuple[str, ...] = ()  # further settings of this encoder, each as "name=value"


class UntunedRung(Size):
    """A rendition whose size is decided, but whose encoder settings are not chosen yet."""

    copied: bool = False  # whether the source's video is copied as it is, without encoding
    reorder: int = 0  # the number of frames by which decoding runs ahead of display


class Rung(UntunedRung):
    encoding: Encoding

    @property
    def name(self) -> str:
        return f"{min(self.width, self.height)}p"

    @property
    def codec(self) -> RungCodec:
        return self.encoding.codec
