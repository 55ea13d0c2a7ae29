"""Speech to text. Only the subprocess (`__main__.py`) imports the `captions` extra's libraries."""
