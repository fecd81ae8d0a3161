"""The exact Laplacian of any function of rows, by the derivation that score matching uses."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as tree

from ._calls import eager
from ._derived import score_terms
from ._model import Hidden, Model
from ._native import Error
from ._units import real


class _Reads(TorchFunctionMode):
    """Lists the tensors that a function reads and has not made."""

    def __init__(self, x: Tensor) -> None:
        super().__init__()
        self.seen, self.outside = {id(x): x}, list[Tensor]()

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        for leaf in tree.tree_leaves((args, kwargs)):
            if isinstance(leaf, Tensor) and id(leaf) not in self.seen:
                self.outside.append(self.seen.setdefault(id(leaf), leaf))
        result = func(*args, **(kwargs or {}))
        self.seen |= {id(leaf): leaf for leaf in tree.tree_leaves(result) if isinstance(leaf, Tensor)}
        return result


class _Function(Model):
    """An energy with no hidden units. Its curvature is its Laplacian."""

    def __init__(self, function: Callable[[Tensor], Tensor], like: Tensor) -> None:
        super().__init__()
        self.visible("x", real(like[0].numel()))
        self.register_buffer("zero", like.new_zeros(()))
        self.assume_smooth()
        self.function, self.shape = [function], like.shape[1:]

    def energy(self, v: Tensor, h: Hidden) -> Tensor:
        return self.function[0](v.reshape(len(v), *self.shape)).reshape(len(v))

    def follow(self, x: Tensor) -> None:
        """Takes what the function now reads from outside as its parameters and buffers."""
        few = x[:2].detach()
        with eager, _Reads(few) as reads, torch.no_grad():
            shape = self.function[0](few).shape
        if shape not in ((len(few),), (len(few), 1)):
            raise Error(
                f"the function gave the shape {list(shape)} for {len(few)} rows; "
                "it must give one number a row"
            )
        named: dict[str, Any] = {f"tensor{k}": tensor for k, tensor in enumerate(reads.outside)}
        self._parameters.clear()
        self._parameters.update({name: x for name, x in named.items() if x.requires_grad})
        fixed = {name: x for name, x in named.items() if not x.requires_grad}
        zero = self._buffers["zero"]
        self._buffers.clear()
        self._buffers.update(fixed, zero=zero)


def laplacian(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """The sum of the second derivatives of a function or module from [rows, ...] to [rows], for each row.

    The result is differentiable in the rows, and in every tensor that the function reads. Keep what this
    returns, since it holds the analysis of the function.
    """
    models: dict[tuple[Any, ...], _Function] = {}

    def of(x: Tensor) -> Tensor:
        if x.dim() == 0 or x.numel() == 0 or not x.is_floating_point():
            raise Error(
                f"a Laplacian needs floating-point rows, and was given {x.dtype} of the shape {list(x.shape)}"
            )
        if torch._C._are_functorch_transforms_active():
            raise Error(
                "hm.laplacian does not work inside torch.func's transforms; differentiate it with backward()"
            )
        key = (x.shape[1:], x.dtype, x.device)
        if key not in models:
            models[key] = _Function(function, x.detach())
        models[key].follow(x)
        return score_terms(models[key], x.reshape(len(x), -1)).curvature

    disabled: Callable[[Tensor], Tensor] = torch.compiler.disable(of)
    return disabled
