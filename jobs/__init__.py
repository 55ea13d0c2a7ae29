"""The RQ jobs. `reelq/workflow/pipelines.py` has the order of these steps.

fetch -> prepare -> chunk, sound, subtitles -> verify, compare, assemble, pictures
                \\-> gif                                          -> custom -> deliver
      \\-> remote
      \\-> speech

`segments` is no step: it makes what a viewer asks for before the steps have got there.
`runtime` is the machinery that runs jobs, and `chores` is what the scheduler runs.
"""
