"""Measure what an encoder's settings should follow in a frame."""

import numpy as np
from PIL import Image, ImageChops, ImageStat

from reelq.planning.svt_av1 import Look


def of(frame: Image.Image) -> Look:
    half = frame.convert("L").reduce(2)  # At full size, a camera's noise would count as detail.
    blurred = half.reduce(2).resize(half.size, Image.Resampling.BICUBIC)
    lost = ImageStat.Stat(ImageChops.difference(half, blurred))
    return Look(brightness=float(np.percentile(np.asarray(half), 95)), detail=lost.rms[0])
