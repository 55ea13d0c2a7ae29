"""A self-hosted video transcoding service."""

import atexit
import gc
import os

# numpy would otherwise start a thread for each core in every process, and none is needed.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# onnxruntime reports to Microsoft unless told not to before it loads, and Hugging Face's client
# sends usage data with its downloads.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
# Python would spend a tenth of a second at its exit on freeing what the system takes back anyway.
atexit.register(gc.freeze)
