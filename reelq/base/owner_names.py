"""Names of owners: the users to whom videos belong, on the site that uses reelq.

The site chooses each name, and may for example use its own id for the user.
"""

# The longest owner's name, in bytes of UTF-8. The name is hex-encoded to name a folder, which
# doubles its length, and a folder's name may have at most 255 bytes.
MOST_BYTES = 120


def checked(name: str) -> str:
    """Return an owner's name without surrounding spaces, or raise ValueError if it is invalid.

    A name of only dots is refused, because clients collapse "." and ".." in a URL's path.
    """
    name = name.strip()
    if not (name.strip(".") and name.isprintable() and len(name.encode()) <= MOST_BYTES):
        raise ValueError(f"must be printable text of 1 to {MOST_BYTES} bytes")
    return name
