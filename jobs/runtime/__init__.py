"""The machinery that runs the steps: the worker, and what each attempt is given."""
