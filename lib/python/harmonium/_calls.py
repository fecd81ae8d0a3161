"""What surrounds each call into the library, and each call from it to an energy."""

import functools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, ParamSpec, TypeVar

import torch
from torch import nn
from torch._dynamo import OptimizedModule

from ._mirrored import Mirrored, parts
from ._native import Error

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_TRACING_MODES = (torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY)
_lock = threading.RLock()
_released = threading.Condition(_lock)
_holders: dict[int, int] = {}  # The thread that is using a module or a tensor, by its id.


def _hold(modules: list[nn.Module]) -> set[int]:
    """An analysis lends a model's tensors other values for a while, so threads that share any take turns."""
    wanted, me = set(map(id, modules)), threading.get_ident()
    for module in modules:
        wanted.update(map(id, parts(module)))
    wanted.discard(id(None))
    with _lock:
        while _holders and any(_holders.get(part, me) != me for part in wanted):
            _released.wait()
        taken = wanted.difference(_holders)
        _holders.update(dict.fromkeys(taken, me))
    return taken


def _release(taken: set[int]) -> None:
    with _lock:
        for part in taken:
            del _holders[part]
        _released.notify_all()


def _uncompiled(given: Any) -> Any:
    """The model or objective that `torch.compile` has wrapped, and anything else as it is."""
    inner = given._modules.get("_orig_mod") if isinstance(given, OptimizedModule) else None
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
        taken = _hold([given for given in (*plain, *named.values()) if isinstance(given, Mirrored)])
        try:
            return function(*plain, **named)
        finally:
            _release(taken)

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
