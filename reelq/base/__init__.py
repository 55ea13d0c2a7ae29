"""Helpers without I/O that every layer uses: pydantic base classes, errors, URLs and text."""
