"""API tokens, sessions, and the signatures in playback URLs."""
