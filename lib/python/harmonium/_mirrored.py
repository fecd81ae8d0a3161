"""What models and objectives share: a module whose tensors the library holds too."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from ._native import Error


def slots(module: nn.Module) -> Iterator[tuple[dict[str, Any], str]]:
    """Each place that holds a parameter, a buffer or a submodule."""
    tables: tuple[dict[str, Any], ...] = (module._parameters, module._buffers, module._modules)
    for table in tables:
        for name, value in table.items():
            yield table, name
            if table is module._modules and value is not None:
                yield from slots(value)


class Mirrored(nn.Module):
    _native: Any = None
    _mirrored: tuple[tuple[dict[str, Any], str, Any], ...] = ()

    def _note_state(self) -> None:
        self._mirrored = tuple((table, name, table[name]) for table, name in slots(self))

    def _state_is_mirrored(self) -> bool:
        now = [table[name] for table, name in slots(self)]
        return len(now) == len(self._mirrored) and all(
            value is known[2] for value, known in zip(now, self._mirrored, strict=True)
        )

    def _keep_tensors(self) -> None:
        """Moves what was assigned to a name into the tensor that the library knows by that name."""
        for table, name, known in self._mirrored:
            value = table.get(name)
            if value is known or not isinstance(known, Tensor):
                continue
            if not isinstance(value, Tensor):
                raise Error(
                    f"'{name}' was removed while the library holds it; keep it, and change its values"
                )
            known.data = value.data
            table[name] = known

    def _change_state(self, method: str, *arguments: Any) -> Any:
        """Runs a hook in the middle of the library's work."""
        result = getattr(self, method)(*arguments)
        self._keep_tensors()
        return result

    def _expose(self, native: Any) -> None:
        """Registers the tensors of a module that the library made."""
        for tensors, are_parameters in ((native.parameters(), True), (native.buffers(), False)):
            for path, tensor in tensors.items():
                *parents, name = path.split(".")
                owner: nn.Module = self
                for parent in parents:
                    if parent not in owner._modules:
                        owner.add_module(parent, nn.Module())
                    owner = owner.get_submodule(parent)
                if are_parameters:
                    tensor.__class__ = nn.Parameter  # The constructor would make another tensor.
                (owner._parameters if are_parameters else owner._buffers)[name] = tensor
        self._note_state()

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = super().__getstate__()  # type: ignore[no-untyped-call]
        return {name: value for name, value in state.items() if name not in ("_native", "_mirrored")}


def default_generator(given: torch.Generator | None) -> torch.Generator:
    return torch.default_generator if given is None else given
