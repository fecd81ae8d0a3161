"""What surrounds each call into the library, and each call from it to an energy."""

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

import torch
from torch import nn

from ._mirrored import Mirrored, slots
from ._native import Error

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_TRACING_MODES = (torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY)
_released = threading.Condition()
_holders: dict[int, int] = {}  # The thread that is using a module or a tensor, by its id.


@contextmanager
def _holding(modules: list[nn.Module]) -> Iterator[None]:
    """An analysis lends a model's tensors other values for a while, so threads that share any take turns."""
    parts = [*modules, *(table[name] for module in modules for table, name in slots(module))]
    wanted, me = {id(part) for part in parts if part is not None}, threading.get_ident()
    with _released:
        _released.wait_for(lambda: all(_holders.get(part, me) == me for part in wanted))
        taken = wanted - _holders.keys()
        _holders.update(dict.fromkeys(taken, me))
    try:
        yield
    finally:
        with _released:
            for part in taken:
                del _holders[part]
            _released.notify_all()


def _uncompiled(given: Any) -> Any:
    """The model or objective that `torch.compile` has wrapped, and anything else as it is."""
    inner = getattr(given, "_orig_mod", None) if isinstance(given, nn.Module) else None
    return inner if isinstance(inner, Mirrored) else given


def library_call(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For a function that hands models to the library. `torch.compile` breaks its graph there."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Result:
        if torch._C._is_tracing() or any(map(torch._C._get_dispatch_mode, _TRACING_MODES)):
            raise Error(
                "a derived quantity cannot be traced or exported, since it runs kernels of its own; "
                "call it eagerly or under torch.compile"
            )
        plain = [_uncompiled(given) for given in arguments]
        named = {name: _uncompiled(given) for name, given in keywords.items()}
        with _holding([given for given in (*plain, *named.values()) if isinstance(given, Mirrored)]):
            return function(*plain, **named)

    disabled: Callable[Arguments, Result] = torch.compiler.disable(call)
    return disabled


class _Eager:
    """While any thread is inside, compiled functions run as written, so that a record sees their steps."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entered = 0
        self._stance = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._entered == 0:
                self._stance.enter_context(torch.compiler.set_stance("force_eager"))
            self._entered += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entered -= 1
            if self._entered == 0:
                self._stance.close()


eager = _Eager()
