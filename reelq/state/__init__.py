"""Everything that is kept in Redis.

Each video's state is one hash, which all processes treat as the truth. RQ's jobs hold only the ids
of the steps to run.
"""
