"""Compare what was encoded with what was decoded from the source."""
