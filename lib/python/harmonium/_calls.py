"""What surrounds each call into the library, and each call from it to an energy."""

import functools
import threading
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import chain
from typing import Any, ParamSpec, TypeVar

import torch
from torch import nn
from torch._dynamo import OptimizedModule

from ._mirrored import Mirrored, parts
from ._native import Error
from ._transforms import transformed

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_TRACING_MODES = (torch._C._TorchDispatchModeKey.FAKE, torch._C._TorchDispatchModeKey.PROXY)
_lock = threading.RLock()
_released = threading.Condition(_lock)
_in_use: dict[int, list[list[nn.Module]]] = {}  # For each thread, the modules of each call that it is in.


def _identities(modules: Iterable[nn.Module]) -> set[int]:
    return {id(part) for module in modules for part in (module, *parts(module)) if part is not None}


def _hold(modules: list[nn.Module]) -> None:
    """An analysis lends a model's tensors other values for a while, so threads that share any take turns."""
    me = threading.get_ident()
    with _lock:
        while _in_use and any(
            thread != me and not _identities(modules).isdisjoint(_identities(chain(*calls)))
            for thread, calls in _in_use.items()
        ):
            _released.wait()
        _in_use.setdefault(me, []).append(modules)


def _release() -> None:
    me = threading.get_ident()
    with _lock:
        _in_use[me].pop()
        if not _in_use[me]:
            del _in_use[me]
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
        modules = [given for given in (*arguments, *keywords.values()) if isinstance(given, nn.Module)]
        if not all(isinstance(given, Mirrored) for given in modules):
            arguments = tuple(map(_uncompiled, arguments))
            keywords = {name: _uncompiled(given) for name, given in keywords.items()}
            modules = [given for given in map(_uncompiled, modules) if isinstance(given, Mirrored)]
        _hold(modules)
        try:
            return function(*arguments, **keywords)
        finally:
            _release()

    disabled: Callable[Arguments, Result] = torch.compiler.disable(call)
    return disabled


def differentiable_call(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """For such a function that gives tensors. The transforms of `torch.func` work on it too."""
    plain = library_call(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not torch._C._are_functorch_transforms_active():
            return plain(*arguments, **keywords)
        modules = [given for given in (*arguments, *keywords.values()) if isinstance(given, nn.Module)]
        _hold(modules)
        try:
            return transformed(plain, modules, arguments, keywords)
        finally:
            _release()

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
