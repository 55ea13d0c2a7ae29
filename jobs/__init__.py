"""The RQ jobs. `reelq/workflow/pipelines.py` has the order of these steps.

fetch -> prepare -> chunk, sound, subtitles -> verify, compare, assemble, pictures
                \\-> gif                                          -> custom -> deliver
      \\-> remote
      \\-> speech

`segments` and `images` are not steps: they make what a viewer requests, on a cache miss.
`runtime` is the code that runs jobs, and `chores` has the scheduler's maintenance tasks.
"""
