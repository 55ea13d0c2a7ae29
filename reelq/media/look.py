"""Measure what an encoder's settings should follow in a frame."""

from PIL import Image, ImageChops, ImageStat

from reelq.planning.svt_av1 import Look


def of(frame: Image.Image) -> Look:
    half = frame.convert("L").reduce(2)  # At full size, a camera's noise would count as detail.
    blurred = half.reduce(2).resize(half.size, Image.Resampling.BICUBIC)
    lost = ImageStat.Stat(ImageChops.difference(half, blurred))
    return Look(brightness=ImageStat.Stat(half).mean[0], detail=lost.rms[0])
