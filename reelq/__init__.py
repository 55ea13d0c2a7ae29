"""A self-hosted video transcoding service."""

import atexit
import gc
import os

# numpy's OpenBLAS would otherwise start a thread for each core in every process, and reelq does not
# need those threads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Turn off telemetry. onnxruntime sends it to Microsoft unless this is set before the library loads,
# and Hugging Face's client sends usage data with its downloads.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
# Skip the garbage collection at exit, which takes a tenth of a second and gains nothing.
atexit.register(gc.freeze)
