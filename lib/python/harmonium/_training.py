"""Training: in memory, or as a whole run in a folder."""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor
from torch.optim import Adam, Optimizer
from torch.optim.lr_scheduler import LRScheduler

from . import _flags, _native, _saved
from ._built_in import BuiltIn
from ._calls import library_call
from ._data import Sources
from ._derived import to_units
from ._frames import is_frame
from ._model import Model, as_tensor
from ._native import Batch, Error
from ._objective import BuiltInObjective, Objective, as_objective
from ._own_parts import OwnParts, Remade, Shuffled, is_loader, length_of, usual_epochs
from ._progress import Progress
from ._saved import PathLike
from ._wording import translated


class Epoch(NamedTuple):
    """Measurements after an epoch, or for `on_step` those of one batch. Epoch 0 is the starting model."""

    epoch: int
    step: int
    seconds: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Training:
    """`reason` says why it stopped. The model is that of `kept_epoch`."""

    model: Model
    reason: str
    history: list[Epoch]
    kept_epoch: int
    held_out_log_likelihood: float | None = None
    trivial_log_likelihood: float | None = None


class _Watcher(Progress):
    """What the library calls during long work. A title of "" shows no progress."""

    def __init__(
        self,
        title: str,
        verbose: bool = False,
        on_epoch: Callable[[Epoch], object] | None = None,
        on_progress: Callable[[float], object] | None = None,
    ) -> None:
        super().__init__(title)
        self.verbose, self.on_epoch, self.on_progress = verbose, on_epoch, on_progress
        self.interrupted = False

    def message(self, line: bytes) -> None:
        if self.verbose:
            self.erase()
            print(translated(line), file=sys.stderr, flush=True)

    def show(self, share: float) -> None:
        if self.on_progress is not None:
            self.on_progress(share)
        elif self.title:
            super().show(share)

    def epoch(self, fields: tuple[int, int, float, dict[str, float]]) -> None:
        if self.on_epoch is not None:
            self.on_epoch(Epoch(*fields))

    def should_stop(self) -> bool:
        return self.interrupted

    @contextmanager
    def deferring_ctrl_c(self) -> Iterator[None]:
        """The first Ctrl-C lets the run save its step. A second does not wait."""
        if (
            threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGINT) is not signal.default_int_handler
        ):
            yield
            return

        def note(*_: object) -> None:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True

        signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self.interrupted:
            raise KeyboardInterrupt("the run is saved; call it again with resume=True to go on")


def _trained(
    model: Model,
    objective: Objective,
    sample: Callable[[], Tensor],
    train: Callable[[_native.Objective], tuple[str, list[Any], int]],
) -> Training:
    """An objective with a loaded state is started first, from `sample`, so that it keeps that state."""
    if objective._loaded:
        objective._started(model, Batch(to_units(model, sample())))
    try:
        reason, history, kept = train(objective._mirror())
    finally:
        objective._show_state()
    return Training(model, reason, [Epoch(*epoch) for epoch in history], kept)


@library_call
def train(
    model: Model,
    objective: str | Objective,
    rows: Any,
    *,
    weights: Any = None,
    validation: Any = None,
    epochs: int | None = None,
    batch: int = 100,
    optimiser: str | Optimizer = "adam",
    lr: float | None = None,
    momentum: float | None = None,
    weight_decay: float = 0,
    schedule: str = "constant",
    scheduler: LRScheduler | None = None,
    scheduler_interval: str | None = None,
    average: bool | None = None,
    ema: float | None = None,
    freeze: Sequence[str] = (),
    monitor: Sequence[str] = (),
    patience: int = 0,
    lbfgs: int = 0,
    solve: int | None = None,
    l2: Mapping[str, float] | None = None,
    l1: Mapping[str, float] | None = None,
    group: Mapping[str, float] | None = None,
    initialise: bool = True,
    self_check: bool = True,
    seed: int = 0,
    on_epoch: Callable[[Epoch], object] | None = None,
    on_step: Callable[[Epoch], object] | None = None,
) -> Training:
    """Trains the model in place, on rows as they are, with one-hot units as codes.

    The settings are the command line's flags of the same names. If training diverges or is interrupted,
    the model is put back to its last good epoch.

    You may bring your own parts: for `rows` a `DataLoader`, any iterable of batches, or a function that
    returns one for each epoch; an optimiser and a scheduler of `torch.optim`; and `on_step`. The iterates are
    then averaged only if `average` or `ema` says so, and an interruption leaves the model at its last
    step.
    """
    own = as_objective(objective, model)
    held_out = None if validation is None else as_tensor(validation)
    if is_loader(rows) or not isinstance(optimiser, str) or scheduler is not None or on_step is not None:
        ours = dict(
            weights=weights is not None,
            freeze=freeze,
            monitor=monitor,
            lbfgs=lbfgs,
            solve=solve,
            l2=l2,
            l1=l1,
            group=group,
        )
        ours |= dict(schedule=schedule != "constant", weight_decay=weight_decay, momentum=momentum)
        if isinstance(optimiser, str) and optimiser == "adam":
            optimiser = Adam(model.parameters(), lr or 1e-3)
        else:
            ours |= dict(lr=lr, optimiser=isinstance(optimiser, str))
        if isinstance(optimiser, str) or any(ours.values()):
            raise Error(
                f"{next(name for name, given in ours.items() if given)}= is for the library's own loop; "
                "with a loader, a scheduler or on_step, give an optimiser of torch.optim that does that"
            )
        # An objective's own parameters, such as the log Z of nce, are trained too.
        known = {id(x) for listed in optimiser.param_groups for x in listed["params"]}
        optimiser.param_groups[0]["params"] += [x for x in own.parameters() if id(x) not in known]
        batches = (
            Remade(rows)
            if callable(rows)
            else rows
            if is_loader(rows)
            else Shuffled(as_tensor(rows), batch, seed)
        )
        count = usual_epochs(batches) if epochs is None else epochs
        each = length_of(batches)

        def after_step(step: Epoch) -> None:
            watcher.show((step.step / each if each else step.epoch - 1) / count)
            if on_step is not None:
                on_step(step)

        parts = OwnParts(
            model, batches, optimiser, scheduler, scheduler_interval, lambda step: after_step(Epoch(*step))
        )

        def after_epoch(epoch: Epoch) -> None:
            if epoch.epoch > 0:
                parts.schedule("epoch", epoch.metrics)
            if on_epoch is not None:
                on_epoch(epoch)

        averaging = dict(average=bool(ema) if average is None else average, ema=ema)
        flags = _flags.flags(
            dict(epochs=count, patience=patience, self_check=self_check, seed=seed) | averaging
        )
        native = model._in_place()
        with _Watcher("training", on_epoch=after_epoch) as watcher:
            return _trained(
                model,
                own,
                parts.first_rows,
                lambda started: _native.train_with_own_parts(
                    native, started, held_out, flags, initialise, watcher, parts
                ),
            )

    settings = dict(
        epochs=epochs,
        batch=batch,
        optimiser=optimiser,
        lr=lr,
        momentum=momentum,
        weight_decay=weight_decay,
        schedule=schedule,
        average=average is None or average,
        ema=ema,
        freeze=freeze,
        monitor=monitor,
        patience=patience,
        lbfgs=lbfgs,
        solve=solve,
        self_check=self_check,
        seed=seed,
    )
    penalties = [
        (name, kind, strength)
        for kind, given in enumerate((l2, l1, group))
        for name, strength in (given or {}).items()
    ]
    masses = None if weights is None else as_tensor(weights)
    native = model._in_place()
    table, flags = as_tensor(rows), _flags.flags(settings)
    with _Watcher("training", on_epoch=on_epoch) as watcher:
        return _trained(
            model,
            own,
            lambda: table[:5000].nan_to_num(),
            lambda started: _native.train(
                native, started, table, masses, held_out, flags, penalties, initialise, watcher
            ),
        )


def _choice_flags(
    model: Model | str | None, objective: Objective | str | None, sources: Sources, resume: bool
) -> list[str]:
    choices: dict[str, Any] = {"model": model, "objective": objective}
    if isinstance(model, BuiltIn):
        start = sources.folder / "start.safetensors"
        if not (resume and start.exists()):
            sources.model(model, start.name)
        choices |= {"model": None, "init": start}
    elif isinstance(model, Model):
        choices |= {
            "model": _saved.name_of(model),
            "model_options": {"arguments": _saved.arguments_of(model)},
        }
    if isinstance(objective, BuiltInObjective):
        choices |= {"objective": objective._name, "objective_options": objective._options}
    elif isinstance(objective, Objective):
        choices["objective"] = _saved.name_of(objective)
    return _flags.flags(choices)


def _copies_as_text(folder: Path) -> dict[str, Any]:
    """A run from before frames were typed kept them as CSV, and goes on with those files."""
    file = folder / "settings.json"
    settings = json.loads(file.read_text()) if file.exists() else {}
    copies = {name: folder / Path(settings.get(name, "")).name for name in ("data", "validation")}
    kept = {name: copy for name, copy in copies.items() if copy.match("data-*.csv") and copy.exists()}
    return kept | {name: settings[name] for name in ("header", "separator", "decimal") if kept}


@library_call
def run(
    model: Model | str | None,
    data: Any,
    out: PathLike,
    objective: Objective | str | None = None,
    *,
    config: PathLike | None = None,
    verbose: bool = True,
    on_epoch: Callable[[Epoch], object] | None = None,
    on_progress: Callable[[float], object] | None = None,
    **flags: Any,
) -> Training:
    """A whole run in the folder `out`, as `harmonium train` makes it, with its defaults and its flags.

    The model is a built-in name, or a module, which is trained in place from its present values.
    The data are a file, a named set, an array or a data frame. `model_options` and `objective_options` are
    dicts. Ctrl-C saves the run, and `resume=True` goes on with it.
    """
    folder = Path(out)
    resume = bool(flags.get("resume"))
    if resume and is_frame(data):
        flags |= _copies_as_text(folder)
        data = flags.pop("data", data)
    words = [] if config is None else _native.config_flags(Path(config).read_bytes())
    watcher = _Watcher("training" if verbose else "", verbose, on_epoch, on_progress)
    if isinstance(model, Model):
        # These come first, so that the caller's flags win.
        path = "general" if model._paths[0] else "sampled" if model._paths[1] else None
        words = _flags.flags({"path": path, "assume_smooth": model._assumed_smooth or None}) + words
    with Sources(folder) as sources:
        words += _choice_flags(model, objective, sources, resume) + sources.flags(
            data, {"out": folder, **flags}
        )
        instance = model._in_place() if isinstance(model, BuiltIn) else None
        with (
            _saved.keeping_its_place(model),
            _saved.lending(model, objective, itself=model),
            watcher,
            watcher.deferring_ctrl_c(),
        ):
            reason, history, kept, _, held_out = _native.train_run(words, instance, watcher)
    result = _saved.load(folder, model if isinstance(model, Model) else None)
    return Training(result, reason, [Epoch(*epoch) for epoch in history], kept, *(held_out or ()))


@library_call
def report(
    runs: PathLike | Sequence[PathLike],
    out: PathLike,
    data: Any = None,
    *,
    skip: Sequence[str] = (),
    steps: int = 1000,
    structure: PathLike = "",
    model: Model | None = None,
    verbose: bool = True,
    **flags: Any,
) -> Path:
    """Measures runs, and shows them side by side on the page `out`. `model` is as for `load`."""
    folders = [os.fspath(folder) for folder in ([runs] if isinstance(runs, str | os.PathLike) else runs)]
    with (
        Sources() as sources,
        _saved.lending(model),
        _Watcher("measuring" if verbose else "", verbose) as watcher,
    ):
        words = sources.flags(data, flags)
        _native.write_report(folders, os.fspath(out), words, list(skip), steps, os.fspath(structure), watcher)
    return Path(out)
