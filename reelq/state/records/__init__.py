"""A video's hash in Redis, and the indexes and messages that each commit keeps with it."""
