"""A rung is one size of the picture, with the codec and encoder settings that make it."""

from reelq.base.record import Record
from reelq.planning.formats import RungCodec


class Size(Record):
    width: int
    height: int

    @property
    def pixels(self) -> int:
        return self.width * self.height


class Encoding(Record):
    """The encoder settings of a rung. A copied rung and a GIF have only a codec."""

    codec: RungCodec
    preset: str = ""  # the encoder's speed preset
    crf: float = 0  # the constant quality to aim for; lower is better
    max_kbps: int | None = None
    buffer_kbits: int | None = None  # the VBV buffer: how far a burst may run ahead of `max_kbps`
    parameters: tuple[str, ...] = ()  # further settings of this encoder, each as "name=value"


class UntunedRung(Size):
    """A rung whose encoder settings are not chosen yet."""

    copied: bool = False  # the source's own packets are used, and nothing is encoded
    reorder: int = 0  # the number of frames by which decoding runs ahead of display


class Rung(UntunedRung):
    encoding: Encoding

    @property
    def name(self) -> str:
        return f"{min(self.width, self.height)}p"

    @property
    def codec(self) -> RungCodec:
        return self.encoding.codec
