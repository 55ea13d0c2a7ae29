"""An owner is known by a name that the site chooses, such as its own id for a user."""

MOST_BYTES = 120  # In hexadecimal, the name must fit in a folder's name.


def checked(name: str) -> str:
    """Strip and validate an owner's name. A name of only dots would not survive in a URL's path."""
    name = name.strip()
    if not (name.strip(".") and name.isprintable() and len(name.encode()) <= MOST_BYTES):
        raise ValueError(f"must be printable text of 1 to {MOST_BYTES} bytes")
    return name
