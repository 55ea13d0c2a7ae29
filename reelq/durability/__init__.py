"""Snapshots in storage, restoring Redis from them, deletion and garbage collection."""
