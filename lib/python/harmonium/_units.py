"""Where units live. A shape is a size, or a sequence of sizes."""

import operator
from collections.abc import Callable, Sequence

from torch import Tensor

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


def ordered(shape: Shape, levels: int) -> Units:
    """The levels 0 to `levels` - 1, in one column."""
    return _native.ordered(_sizes(shape), levels)


def angle(shape: Shape) -> Units:
    """In radians. Data may run from -2π to 2π, and the energy must be periodic."""
    return _native.angle(_sizes(shape))


def interval(shape: Shape, low: float, high: float) -> Units:
    """From `low` to `high`, with both ends."""
    return _native.interval(_sizes(shape), low, high)


def sphere(shape: Shape, coordinates: int) -> Units:
    """Vectors of length 1, with a column for each coordinate. `sphere(1, 3)` is the ordinary sphere."""
    return _native.sphere(_sizes(shape), coordinates)


def simplex(shape: Shape, parts: int) -> Units:
    """Parts that are 0 or more and add up to 1, with a column for each."""
    return _native.simplex(_sizes(shape), parts)


def region(shape: Shape, function: Callable[[Tensor], Tensor]) -> Units:
    """Visible units that lie where `function`, from [rows, width] to [rows], is positive.

    It must work in the type and on the device of its argument, and must not change.
    """
    return _native.region(_sizes(shape), function)
