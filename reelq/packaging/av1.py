"""Read what packaging needs from an AV1 stream. `setup` is the content of its `av1C` box."""


def codec_string(setup: bytes) -> str:
    """The name by which a player tells whether it can decode it: profile, level, tier and depth."""
    profile, level = divmod(setup[1], 32)
    tier, depth = "H" if setup[2] & 0x80 else "M", 10 if setup[2] & 0x40 else 8
    return f"av01.{profile}.{level:02}{tier}.{depth:02}"
