"""Decisions about a video's outputs, the order of their steps, and retries. Nothing does I/O."""
