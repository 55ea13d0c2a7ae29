"""A video's hash in Redis, and the indexes and webhook messages that each commit updates."""
