"""`reelq import`. `command.py` reads a folder or a sheet into rows, and takes them in."""
