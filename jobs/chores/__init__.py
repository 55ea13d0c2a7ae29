"""The scheduler's maintenance tasks. Each is safe to run in two schedulers at once."""
