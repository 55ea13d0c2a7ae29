"""Sort millions of numbers in little memory.

A number takes 8 bytes in an array but 32 in a list, and a day of video has millions of frames.
"""

import heapq
import itertools
from array import array
from collections.abc import Iterable, Iterator
from typing import TypeVar

Number = TypeVar("Number", int, float)

BLOCK = 250_000  # how many numbers are sorted at once in a Python list, which limits memory use


def ascending(typecode: str, numbers: Iterable[Number]) -> Iterator[Number]:
    """Like `sorted`, but uses less memory.

    It sorts `BLOCK` numbers at a time, keeps each batch in a compact array, and merges the arrays.
    """
    rest = iter(numbers)
    blocks: list[Iterable[Number]] = []
    while block := sorted(itertools.islice(rest, BLOCK)):
        blocks.append(array(typecode, block))
    return iter(heapq.merge(*blocks))
