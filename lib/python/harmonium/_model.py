"""The class that an energy is written in."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize
from torch.overrides import TorchFunctionMode

from . import _native
from ._calls import differentiable_call, eager, library_call
from ._mirrored import Mirrored, held
from ._native import Batch, Error, Preprocessing, Units

Hidden = Mapping[str, Tensor]
Blocks = list[tuple[str, Units]]


class Deferred:
    """Work that a model's `forward` does in place of its own, so that a wrapper around the model sees it."""

    def __init__(self, work: Callable[[], Tensor]) -> None:
        self.work = work


class _HiddenBlocks(dict[str, Tensor]):
    def __missing__(self, name: str) -> Tensor:
        raise Error(
            f"the energy reads hidden block '{name}', but the model declares {list(self)}; "
            "declare it with hidden()"
        )


class _ValueReads(TorchFunctionMode):
    """Some ways of reading a tensor's values bypass the dispatcher. This shows each there as an `item`."""

    UNSEEN = frozenset(
        {
            "tolist",
            "numpy",
            "__array__",
            "__dlpack__",
            "data_ptr",
            "untyped_storage",
            "storage",
            "apply_",
            "map_",
        }
    )

    def __init__(self, model: "Model") -> None:
        super().__init__()
        self.model = model

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if getattr(func, "__name__", "") in self.UNSEEN:
            self.model._reads_values = True
            args[0].sum().item()
        return func(*args, **(kwargs or {}))


class Model(Mirrored):
    """Parameters, the places where units live, and an energy. Everything else is derived.

    Calling a model gives the free energy of each row.
    """

    _classes: ClassVar[dict[str, type["Model"]]] = {}
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    _visible: Blocks
    _context: Blocks
    _hidden: Blocks
    _reads_values = False
    _paths = (False, False)
    _assumed_smooth = False
    _training_noise = 0.0
    _levels: Tensor | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__ != parametrize.__name__:
            Model._classes[cls.__name__] = cls

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        model = super().__new__(cls)
        # A saved model is rebuilt from its arguments.
        model.__dict__.update(_arguments=(arguments, keywords), _visible=[], _context=[], _hidden=[])
        return model

    def __init__(self) -> None:
        super().__init__()
        self.preprocessing = Preprocessing()
        """The steps that a run fitted. `prepare` takes raw data through them."""

    def energy(self, v: Tensor, h: Hidden) -> Tensor:
        """E(v,h) of each row, [rows], for flat visible units. Low energy is high probability."""
        raise NotImplementedError(f"{type(self).__name__} has no energy(self, v, h)")

    def initialise(self, data: Batch) -> None:
        """Sets starting values from a sample of the training data. Runs without gradients."""

    def penalty(self, batch: Batch) -> Tensor | None:
        """A scalar that training adds to the loss of each batch."""
        return None

    def constrain(self) -> None:
        """Moves the parameters back into their allowed set after each update. Runs without gradients."""

    def visible(self, name: str, units: Units) -> None:
        """Declares a block of visible units. Blocks stand side by side in v, in this order."""
        self._declare(self._visible, name, units)

    def hidden(self, name: str, units: Units) -> None:
        """Declares a block of hidden units, which the energy reads as h[name]."""
        self._declare(self._hidden, name, units)

    def context(self, name: str, units: Units) -> None:
        """Declares inputs that are given and not modelled. They are the last columns of v."""
        self._declare(self._context, name, units)

    def columns_of(self, v: Tensor, name: str) -> Tensor:
        """The columns of v that belong to one block."""
        offset = 0
        for block, units in self._visible + self._context:
            if block == name:
                return v.narrow(1, offset, units.width)
            offset += units.width
        raise Error(f"there is no visible block or context '{name}'; declare it first")

    def noise_levels(self, lowest: float = 0, highest: float = 0) -> None:
        """Declares that the energy reads the level of noise with `level_of`. The data set an end that is 0.

        A level is the deviation of Gaussian noise, or the probability that a discrete unit is drawn anew.
        """
        self.register_buffer("noise_range", _native.level_state(lowest, highest))

    def level_of(self, v: Tensor) -> Tensor:
        """The level of each of the energy's rows, [rows, 1]."""
        if "noise_range" not in self._buffers:
            raise Error("the model reads no level of noise; declare noise_levels() in its constructor")
        present = self.get_buffer("noise_range")[2:3]
        return present.expand(v.shape[0], 1) if self._levels is None else self._levels

    @library_call
    def level_range(self) -> tuple[float, float]:
        """The lowest level and the highest. An open end is settled when an objective first sees data."""
        return self._mirror().level_range()

    @library_call
    def present_level(self) -> float:
        """The level at which everything is derived. It is the lowest, until `set_level` names another."""
        return self._mirror().present_level()

    @library_call
    def set_level(self, level: float) -> None:
        """Names a level within the range."""
        self._in_place().set_level(level)

    @library_call
    def force_general_path(self, force: bool = True) -> None:
        """Derives everything by automatic differentiation alone, ignoring the energy's structure."""
        self._paths = (force, self._paths[1])
        self._reconfigure()

    @library_call
    def force_sampled_path(self, force: bool = True) -> None:
        """Samples coupled hidden units even where they could be summed out."""
        self._paths = (self._paths[0], force)
        self._reconfigure()

    @library_call
    def assume_smooth(self, assume: bool = True) -> None:
        """Vouches that the energy is smooth enough for exact score matching, where that cannot be proved."""
        self._assumed_smooth = assume
        self._reconfigure()

    @differentiable_call
    def forward(self, v: Tensor | Deferred) -> Tensor:
        if isinstance(v, Deferred):
            return v.work()
        return _native.free_energy(self._mirror(), self._rows(v))

    def _declare(self, blocks: Blocks, name: str, units: Units) -> None:
        if not isinstance(units, Units):
            raise TypeError(
                f"block '{name}' needs units such as real(8) or binary(8), and was given {units!r}"
            )
        blocks.append((name, units))
        self._native = None

    def _mirror(self) -> _native.Model:
        if self._native is None or not self._state_is_mirrored():
            earlier, self._native = (
                self._native,
                _native.Model(self, self._visible, self._context, self._hidden),
            )
            self._configure(self._native, earlier)
            self._note_state()
        native: _native.Model = self._native
        return native

    def _in_place(self) -> _native.Model:
        """The mirror, for work that changes the parameters."""
        return self._mirror()

    def _configure(self, native: _native.Model, earlier: _native.Model | None = None) -> None:
        """An analysis holds for any tensors of the same shapes, so those of an earlier mirror serve again."""
        native.configure(*self._paths, self._assumed_smooth)
        if earlier is not None:
            native.take_analyses_from(earlier)

    def _reconfigure(self) -> None:
        if self._native is not None:
            self._configure(self._native)

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _energy(self, v: Tensor, blocks: dict[str, Tensor], repeats: bool, levels: Tensor | None) -> Tensor:
        self.__dict__["_levels"] = levels
        try:
            with eager, nullcontext() if repeats and not self._reads_values else _ValueReads(self):
                result = self.energy(v, _HiddenBlocks(blocks))
        finally:
            self.__dict__.pop("_levels", None)
        self._write_assigned_buffers()
        return result

    def _has_hooks(self) -> list[bool]:
        hooks = (self.penalty, Model.penalty), (self.constrain, Model.constrain)
        return [getattr(own, "__func__", None) is not default for own, default in hooks]

    def _penalty(self, batch: Batch) -> Tensor | None:
        with eager:
            return self.penalty(batch)

    def _write_assigned_buffers(self) -> None:
        """Turns `self.buffer = value` in an energy into a write, which the library can see and undo."""
        for table, name, known in self._mirrored:
            value = held(table, name)
            assigned = value is not known and type(known) is Tensor and type(value) is Tensor
            if assigned and value.shape == known.shape and not (value.requires_grad or known.requires_grad):
                table[name] = known.copy_(value)

    def _rows(self, values: Any) -> Tensor:
        """Flat rows. A floating tensor keeps its type, and anything else takes the model's."""
        if not (isinstance(values, Tensor) and values.is_floating_point()):
            floating = (t for t in (*self.parameters(), *self.buffers()) if t.is_floating_point())
            values = as_tensor(values).to(next(floating, torch.empty(0)))
        rows: Tensor = values.flatten(1) if values.dim() > 2 else values
        return rows


def as_tensor(values: Any) -> Tensor:
    """From an array, a data frame or nested lists. A masked cell is NaN, and a sparse array is made dense."""
    if isinstance(values, Tensor):
        return values
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values if values.dtype.kind == "f" else values.astype(float), np.nan)
    elif hasattr(values, "toarray"):
        values = values.toarray()
    return torch.from_numpy(np.array(values, order="C"))
