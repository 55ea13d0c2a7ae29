"""The pipeline: one module for each kind of step. `reelq/workflow/order.py` has their order.

fetch -> prepare -> chunk, sound, subtitles -> verify, assemble, pictures -> custom -> deliver
                \\-> gif
      \\-> submit -> collect

Captions from speech follow an output: fetch_model -> listen -> transcribe -> caption

`runtime` is the machinery that runs them, and `chores` is what the scheduler runs.
"""
