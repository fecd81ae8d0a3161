"""What models and objectives share: a module whose tensors the library holds too."""

import copy
import weakref
from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from . import _native
from ._native import Error


def slots(module: nn.Module) -> Iterator[tuple[dict[str, Any], str]]:
    """Each place that holds a parameter, a buffer or a submodule."""
    tables: tuple[dict[str, Any], ...] = (module._parameters, module._buffers, module._modules)
    for table in tables:
        for name, value in table.items():
            yield table, name
            if table is module._modules and value is not None:
                yield from slots(value)


def parts(module: nn.Module) -> list[Any]:
    """What those places hold, in the same order."""
    found: list[Any] = [*module._parameters.values(), *module._buffers.values()]
    for child in module._modules.values():
        found += [child] if child is None else [child, *parts(child)]
    return found


def held(table: dict[str, Any], name: str) -> Any:
    """None where the name is gone. The tables of a TorchScript module have no `get`."""
    return table[name] if name in table else None  # noqa: SIM401


def _take_over(ours: Tensor, theirs: Tensor) -> None:
    """Makes `ours` the library's tensor, with its own values. An optimiser may hold that very object."""
    theirs.data = ours.data
    theirs.requires_grad_(ours.requires_grad).grad = ours.grad
    torch._C._swap_tensor_impl(ours, theirs)


alive: "weakref.WeakValueDictionary[int, Mirrored]" = weakref.WeakValueDictionary()
"""By `id`, which is how a compiled graph refers to them."""


class Mirrored(nn.Module):
    _native: Any = None
    _mirrored: tuple[tuple[dict[str, Any], str, Any], ...] = ()

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        module = super().__new__(cls)
        alive[id(module)] = module
        return module

    def _note_state(self) -> None:
        self._mirrored = tuple((table, name, table[name]) for table, name in slots(self))

    def _state_is_mirrored(self) -> bool:
        now = parts(self)
        return len(now) == len(self._mirrored) and all(
            value is known[2] for value, known in zip(now, self._mirrored, strict=True)
        )

    def _keep_tensors(self) -> None:
        """Moves what was assigned to a name into the tensor that the library knows by that name."""
        for table, name, known in self._mirrored:
            value = held(table, name)
            if value is known or not isinstance(known, Tensor):
                continue
            if not isinstance(value, Tensor):
                raise Error(
                    f"'{name}' was removed while the library holds it; keep it, and change its values"
                )
            known.data = value.data
            table[name] = known

    def _class_name(self) -> str:
        """A parametrization gives a module a class of its own, which no other program has."""
        return str(parametrize.type_before_parametrizations(self).__name__)

    def _change_state(self, method: str, *arguments: Any) -> Any:
        """Runs a hook in the middle of the library's work."""
        result = getattr(self, method)(*arguments)
        self._keep_tensors()
        return result

    def _expose(self, native: Any) -> None:
        """Registers the tensors of a module that the library made. One that is already there is kept."""
        for tensors, are_parameters in ((native.parameters(), True), (native.buffers(), False)):
            for path, tensor in tensors.items():
                *parents, name = path.split(".")
                owner: nn.Module = self
                for parent in parents:
                    if parent not in owner._modules:
                        owner.add_module(parent, nn.Module())
                    owner = owner.get_submodule(parent)
                table: dict[str, Any] = owner._parameters if are_parameters else owner._buffers
                if table.get(name) is None:
                    if are_parameters:
                        tensor.__class__ = nn.Parameter  # The constructor would make another tensor.
                    table[name] = tensor
                elif table[name] is not tensor:
                    _take_over(table[name], tensor)
        self._note_state()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A parametrization would otherwise bring its own, which knows nothing of the library's side."""
        twin = memo[id(self)] = type(self).__new__(type(self))
        plain: Any = parametrize.type_before_parametrizations(self)
        state = plain.__getstate__(self)
        twin.__setstate__(copy.deepcopy(state, memo))  # type: ignore[no-untyped-call]
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name not in ("_native", "_mirrored")}


def default_generator(given: torch.Generator | None) -> torch.Generator:
    return _native.default_generator() if given is None else given
