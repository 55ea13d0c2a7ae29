"""`reelq import`. Start at `command.py`, which reads a folder or a CSV and imports its rows."""
