"""Everything that is kept in Redis.

Each video's state is one Redis hash, which is the source of truth for all processes. An RQ job
holds only ids, which name a video and the processing step to run on it.
"""
