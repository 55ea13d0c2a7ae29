"""A self-hosted video transcoding service."""

import os

# numpy would otherwise start a thread for each core in every process, and none is needed.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
