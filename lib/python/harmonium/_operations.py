"""Elementwise functions of the user's own."""

from collections.abc import Callable, Sequence

from torch import Tensor

from . import _native


def register_operation(
    name: str,
    value: Callable[..., Tensor],
    slopes: Callable[..., Tensor | Sequence[Tensor]] | None = None,
) -> Callable[..., Tensor]:
    """Returns an elementwise function that energies can call without losing their fast paths.

    `value` takes tensors of one shape, and may leave PyTorch. `slopes` gives the derivative by each of
    them, in terms of PyTorch's operations and of registered ones. Without it, autograd differentiates
    `value`. `check` tests the rule.
    """

    def listed(operands: list[Tensor]) -> list[Tensor]:
        found = slopes(*operands) if slopes else []
        return [found] if isinstance(found, Tensor) else list(found)

    operation = _native.register_operation(
        name, lambda operands: value(*operands), listed if slopes else None
    )
    return lambda *operands: operation(list(operands))
