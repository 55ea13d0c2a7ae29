"""Zencoder's API v2: the requests that reelq takes, its replies, and a client for it."""
