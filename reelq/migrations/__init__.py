"""Bring what earlier releases stored up to date. No other package knows their formats."""
