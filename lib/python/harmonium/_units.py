"""Where units live. A shape is a size, or a sequence of sizes."""

import operator
from collections.abc import Sequence

from . import _native
from ._native import Units

Shape = int | Sequence[int]


def _sizes(shape: Shape) -> list[int]:
    return [operator.index(size) for size in (shape if isinstance(shape, Sequence) else [shape])]


def binary(shape: Shape) -> Units:
    """0 or 1."""
    return _native.binary(_sizes(shape))


def spin(shape: Shape) -> Units:
    """-1 or 1."""
    return _native.spin(_sizes(shape))


def real(shape: Shape) -> Units:
    """Any real number."""
    return _native.real(_sizes(shape))


def positive(shape: Shape) -> Units:
    """Any number above zero."""
    return _native.positive(_sizes(shape))


def one_hot(shape: Shape, states: int) -> Units:
    """Each unit is `states` columns, of which one is 1."""
    return _native.one_hot(_sizes(shape), states)


def at_most_one(shape: Shape, size: int) -> Units:
    """Hidden pools of `size` bits, of which at most one is on."""
    return _native.at_most_one(_sizes(shape), size)


def unbounded_counts(shape: Shape) -> Units:
    """0, 1, 2, ... with the base measure 1/x!, which the energy leaves out."""
    return _native.unbounded_counts(_sizes(shape))


def counts_up_to(shape: Shape, most: int) -> Units:
    """0 to `most`, with the binomial coefficient as the base measure."""
    return _native.counts_up_to(_sizes(shape), most)
