"""Decide what to encode, without any I/O: profiles, source facts, rendition sizes and chunks."""
