"""What a Python module holds besides parameters and buffers: its attributes, and `get_extra_state`.

A file gets them as one array of JSON text, named "json", and a numbered array for each tensor in them.
"""

import json
from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ._mirrored import held
from ._native import Error

# Those of any module, and those of a model or an objective, which are saved in other ways or not at all.
_NOT_THE_USERS = {*vars(nn.Module()), "_compiled_call_impl", "_is_full_backward_hook"}
_OURS = {
    *("_arguments", "_visible", "_context", "_hidden", "_paths", "_assumed_smooth", "_training_noise"),
    *("_native", "_mirrored", "_reads_values", "_prepared", "_loaded", "_name", "_options", "terms"),
}
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict)}


def _encoded(value: Any, arrays: list[Tensor]) -> Any:
    """A plain value as itself, and any other as [kind, content]. Raises TypeError for one that needs code."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _CONTAINERS.values():
        return [kind.__name__, [_encoded(item, arrays) for item in value]]
    if kind in _MAPPINGS.values():
        return [kind.__name__, [[_encoded(part, arrays) for part in item] for item in value.items()]]
    if kind is complex:
        return ["complex", [value.real, value.imag]]
    if kind is bytes:
        return ["bytes", value.hex()]
    if isinstance(value, np.ndarray | np.generic):
        return [kind.__name__, _encoded(torch.from_numpy(np.array(value)), arrays)]
    if kind is not Tensor or value.requires_grad or value.layout != torch.strided:
        raise TypeError(f"it holds a {kind.__name__}{' that needs a gradient' if kind is Tensor else ''}")
    arrays.append(torch.view_as_real(value.resolve_conj()) if value.is_complex() else value)
    return ["complex tensor" if value.is_complex() else "tensor", len(arrays) - 1]


def _decoded(value: Any, arrays: dict[str, Tensor]) -> Any:
    if not isinstance(value, list):
        return value
    kind, content = value
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](_decoded(item, arrays) for item in content)
    if kind in _MAPPINGS:
        return _MAPPINGS[kind]([_decoded(part, arrays) for part in item] for item in content)
    if kind in ("complex", "bytes"):
        return complex(*content) if kind == "complex" else bytes.fromhex(content)
    if kind.endswith("tensor"):
        tensor = arrays[str(content)].clone()
        return tensor if kind == "tensor" else torch.view_as_complex(tensor)
    array = _decoded(content, arrays).numpy()
    return array if kind == "ndarray" else array[()]


def _state_of(module: nn.Module, registered: set[int], arrays: list[Tensor]) -> dict[str, Any]:
    state: dict[str, Any] = {"attributes": {}}
    for name, value in vars(module).items():
        if name in _NOT_THE_USERS or name in _OURS:
            continue
        known = len(arrays)
        try:
            encoded = _encoded(value, arrays)
            if not any(id(array) in registered for array in arrays[known:]):
                state["attributes"][name] = encoded
                continue
        except (TypeError, RecursionError):
            pass  # Such as a function or an alias of a parameter, which the constructor makes again.
        del arrays[known:]
    state["buffers"] = {
        name: [list(buffer.shape), name not in module._non_persistent_buffers_set]
        for name, buffer in module._buffers.items()
        if buffer is not None
    }
    if type(module).get_extra_state is not nn.Module.get_extra_state:
        try:
            state["extra"] = _encoded(module.get_extra_state(), arrays)
        except TypeError as error:
            raise Error(
                f"the result of {type(module).__name__}.get_extra_state cannot be saved without code: "
                f"{error}. Return numbers, text, tensors, and lists or dicts of them"
            ) from None
    return state


def arrays_of(whole: nn.Module) -> dict[str, Tensor]:
    arrays: list[Tensor] = []
    registered = {id(buffer) for buffer in whole.buffers()}
    states = {path: _state_of(module, registered, arrays) for path, module in whole.named_modules()}
    text = torch.frombuffer(bytearray(json.dumps(states).encode()), dtype=torch.uint8)
    return {"json": text, **{str(number): array for number, array in enumerate(arrays)}}


def _states(whole: nn.Module, arrays: dict[str, Tensor]) -> list[tuple[nn.Module, dict[str, Any]]]:
    states = json.loads(arrays["json"].numpy().tobytes())
    return [(module, states[path]) for path, module in whole.named_modules() if path in states]


def make_room(whole: nn.Module, arrays: dict[str, Tensor]) -> None:
    """Registers the buffers that the saved module got, or gave another shape, after it was constructed."""
    for module, state in _states(whole, arrays):
        for name, (shape, persistent) in state["buffers"].items():
            present = held(module._buffers, name)
            if present is None or list(present.shape) != shape:
                vars(module).pop(name, None)
                module.register_buffer(
                    name, torch.empty(shape, dtype=getattr(present, "dtype", None)), persistent
                )


def restore(whole: nn.Module, arrays: dict[str, Tensor]) -> None:
    for module, state in _states(whole, arrays):
        for name, value in state["attributes"].items():
            # A file may set values, but never stand in for a method or for PyTorch's own tables.
            if name not in _NOT_THE_USERS | _OURS and not callable(getattr(module, name, None)):
                vars(module)[name] = _decoded(value, arrays)
        if "extra" in state:
            module.set_extra_state(_decoded(state["extra"], arrays))
