"""A self-hosted video transcoding service."""

import atexit
import gc
import os

# numpy would otherwise start a thread for each core in every process, and none is needed.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Python would spend a tenth of a second at its exit on freeing what the system takes back anyway.
atexit.register(gc.freeze)
