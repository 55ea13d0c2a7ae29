"""A peer that is never silent for long, and never gets anywhere."""

import time


def trickle(connection, start, piece=b".", times=1200):
    """Send `start`, then a piece every 50 ms. It raises OSError once the other side hangs up."""
    connection.sendall(start)
    for _ in range(times):
        time.sleep(0.05)
        connection.sendall(piece)
