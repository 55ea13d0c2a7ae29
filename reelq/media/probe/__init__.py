"""Probe what an upload holds, and remux it if the steps could not read it as it is."""
