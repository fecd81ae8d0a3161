"""A loader, an optimiser and a scheduler of the user's own, as the library calls them."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer, lr_scheduler

from ._frames import as_numbers, is_frame
from ._model import Model, as_tensor
from ._native import Error


def is_loader(rows: Any) -> bool:
    """Whether it gives batches, and is not itself a table of rows."""
    if isinstance(rows, list | tuple):
        first = rows[0] if rows else None
        return (
            is_frame(first)
            or getattr(first[0] if isinstance(first, list | tuple) and first else first, "ndim", 0) >= 2
        )
    return callable(rows) or isinstance(rows, Iterable) and not hasattr(rows, "shape")


class Shuffled:
    """A table of rows, as batches in a new order for each epoch."""

    def __init__(self, rows: Tensor, batch: int, seed: int) -> None:
        self.rows, self.batch, self.generator = rows, batch, torch.Generator().manual_seed(seed)

    def __len__(self) -> int:
        return max(1, round(len(self.rows) / self.batch))

    def __iter__(self) -> Iterator[Tensor]:
        order = torch.randperm(len(self.rows), generator=self.generator)
        return (self.rows[part] for part in order.tensor_split(len(self)))


class Remade:
    """The batches of a function that is called anew for each epoch."""

    def __init__(self, batches: Callable[[], Iterable[Any]]) -> None:
        self.batches = batches

    def __iter__(self) -> Iterator[Any]:
        return iter(self.batches())


def length_of(batches: Iterable[Any]) -> int | None:
    try:
        return len(batches) if isinstance(batches, Sized) else None
    except TypeError:  # A DataLoader over a stream.
        return None


def usual_epochs(batches: Iterable[Any]) -> int:
    """Enough for 10,000 steps, but from 10 to 1,000. What has no length is read once."""
    length = length_of(batches)
    return min(1000, max(10, math.ceil(10000 / length))) if length else 1


def rows_of(model: Model, batch: Any) -> Tensor:
    """Flat rows. Labels become the last columns if the model has room for them, and else are left out."""
    if isinstance(batch, Mapping):
        raise Error(
            f"a batch is a dict with the keys {list(batch)}; give its rows, or its rows and its labels"
        )
    given = batch[:2] if isinstance(batch, list | tuple) else [batch]
    parts = [as_tensor(as_numbers(part) if is_frame(part) else part) for part in given]
    rows, *labels = (part.detach().reshape(len(part), -1) for part in parts)
    blocks = [units for _, units in model._visible + model._context]
    if not labels or rows.shape[1] >= sum(units.width for units in blocks):
        return rows
    if rows.shape[1] == sum(math.prod(units.shape) for units in blocks):
        return rows
    return torch.cat([rows.double(), labels[0].double()], 1)


class OwnParts:
    def __init__(
        self,
        model: Model,
        batches: Iterable[Any],
        optimiser: Optimizer,
        scheduler: lr_scheduler.LRScheduler | None,
        interval: str | None,
        on_step: Callable[[Any], object],
    ) -> None:
        if interval not in (None, "step", "epoch"):
            raise Error(f'scheduler_interval is "step" or "epoch", and not {interval!r}')
        held = {id(parameter) for group in optimiser.param_groups for parameter in group["params"]}
        if held.isdisjoint(map(id, model.parameters())):
            raise Error("the optimiser holds none of the model's parameters; make it from model.parameters()")
        if scheduler is not None and scheduler.optimizer is not optimiser:
            raise Error("the scheduler belongs to another optimiser; give that one as optimiser=")
        cyclic = isinstance(scheduler, lr_scheduler.OneCycleLR | lr_scheduler.CyclicLR)
        self.interval = interval or ("step" if cyclic else "epoch")
        self.model, self.batches, self.optimiser, self.scheduler = model, batches, optimiser, scheduler
        self.on_step, self.rest = on_step, iter(batches)
        self.ended = False

    def first_rows(self) -> Tensor:
        """Of the first batch, which stays in its place."""
        first = next(self.rest)
        self.rest = chain([first], self.rest)
        return rows_of(self.model, first)

    def next_batch(self) -> Tensor | None:
        if self.ended:
            self.rest = iter(self.batches)
        batch = next(self.rest, None)
        self.ended = batch is None
        return None if batch is None else rows_of(self.model, batch)

    def update(self, closure: Callable[[], Any]) -> None:
        self.optimiser.step(closure)

    def stepped(self, fields: tuple[int, int, float, dict[str, float]]) -> None:
        fields[3]["lr"] = float(self.optimiser.param_groups[0]["lr"])
        self.schedule("step", fields[3])
        self.on_step(fields)

    def schedule(self, interval: str, metrics: dict[str, float]) -> None:
        if interval != self.interval or self.scheduler is None:
            return
        if isinstance(self.scheduler, lr_scheduler.ReduceLROnPlateau):
            self.scheduler.step(metrics.get("validation_loss", metrics["loss"]))
        else:
            self.scheduler.step()
