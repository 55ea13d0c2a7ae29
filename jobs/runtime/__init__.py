"""The code that runs jobs: the RQ worker, and the context and helpers that each job uses."""
