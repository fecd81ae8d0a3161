"""Times steps from Python beside the same in C++, and beside ebmkit and torchebm if they are installed.

usage: ./run bench-python
"""

import ctypes
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import harmonium as hm
import torch
from torch import Tensor, nn

Step = Callable[[], object]
ROWS, VISIBLE, HIDDEN, RATE = 100, 784, 500, 1e-4


class Rbm(hm.Model):
    def __init__(self, units: hm.Units) -> None:
        super().__init__()
        self.visible("v", units)
        self.hidden("h", hm.binary(HIDDEN))
        self.W = nn.Parameter(0.01 * torch.randn(VISIBLE, HIDDEN))
        self.a = nn.Parameter(torch.zeros(VISIBLE))
        self.b = nn.Parameter(torch.zeros(HIDDEN))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        return -((v @ self.W + self.b) * h["h"]).sum(1) - v @ self.a

    def by_hand(self, v: Tensor) -> Tensor:
        """The free energy, which the other libraries must be given."""
        return -nn.functional.softplus(torch.addmm(self.b, v, self.W)).sum(1) - v @ self.a


class Grbm(Rbm):
    def __init__(self, units: hm.Units) -> None:
        super().__init__(units)
        self.log_sigma = nn.Parameter(torch.zeros(VISIBLE))

    def energy(self, v: Tensor, h: hm.Hidden) -> Tensor:
        sigma = self.log_sigma.exp()
        return 0.5 * ((v - self.a) / sigma).square().sum(1) - (((v / sigma) @ self.W + self.b) * h["h"]).sum(
            1
        )

    def by_hand(self, v: Tensor) -> Tensor:
        sigma = self.log_sigma.exp()
        inputs = torch.addmm(self.b, v / sigma, self.W)
        return 0.5 * ((v - self.a) / sigma).square().sum(1) - nn.functional.softplus(inputs).sum(1)


def descending(loss: Callable[[], Tensor], parameters: Iterable[Tensor]) -> Step:
    optimiser = torch.optim.SGD(parameters, lr=RATE)

    def step() -> None:
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()

    return step


def in_cpp(model: str, objective: str, rows: Tensor) -> Step:
    library = ctypes.CDLL(str(Path(sys.argv[1]) / "libharmonium_bench_steps.so"))
    library.harmonium_make_step.restype = ctypes.c_void_p
    sizes = map(ctypes.c_int64, rows.shape)
    step = library.harmonium_make_step(
        model.encode(), objective.encode(), ctypes.c_void_p(rows.data_ptr()), *sizes
    )
    return lambda: library.harmonium_take_step(ctypes.c_void_p(step))


def in_ebmkit(model: Rbm, objective: str, rows: Tensor) -> Step | None:
    if importlib.util.find_spec("ebm") is None:
        return None
    from ebm import losses

    loss = losses.PseudoLikelihood() if objective == "pl" else losses.ExactScoreMatching()
    return descending(lambda: loss(model.by_hand, rows).loss, model.parameters())


def in_torchebm(model: Rbm, objective: str, rows: Tensor) -> Step | None:
    if importlib.util.find_spec("torchebm") is None or objective != "sm":
        return None
    from torchebm import core, losses

    energy = type("Energy", (core.BaseModel,), {"forward": lambda _, v: model.by_hand(v)})()
    loss = losses.ScoreMatching(energy, hessian_method="exact")
    return descending(lambda: loss(rows), model.parameters())


def race(steps: list[Step], seconds: float) -> list[float]:
    """Median milliseconds of steps that take turns."""
    times: list[list[float]] = [[] for _ in steps]
    deadline = time.monotonic() + seconds
    while len(times[0]) < 2 or time.monotonic() < deadline:
        for step, own in zip(steps, times, strict=True):
            step()  # brings its weights back into the cache
            start = time.perf_counter()
            for _ in range(3):
                step()
            own.append((time.perf_counter() - start) / 3)
    return [1000 * statistics.median(own) for own in times]


def compare(name: str, model: Rbm, objective: str, rows: Tensor) -> None:
    loss = hm.objective(objective, model)
    ours = descending(lambda: loss(model, rows), model.parameters())
    python, cpp = race([ours, in_cpp(name, objective, rows)], 8)
    peers = [peer(model, objective, rows) for peer in (in_ebmkit, in_torchebm)]
    others = " | ".join("" if step is None else f"{race([step], 0)[0]:,.0f}" for step in peers)
    case = f"`{objective}`, `{name}` {VISIBLE} × {HIDDEN}"
    print(f"| {case} | {python:.2f} | {cpp:.2f} | {python / cpp:.2f} | {others} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(2)
    torch.manual_seed(0)
    print("| Step | Python, ms | C++, ms | Ratio | ebmkit, ms | torchebm, ms |\n|---|---|---|---|---|---|")
    compare("rbm", Rbm(hm.binary(VISIBLE)), "pl", torch.randint(2, (ROWS, VISIBLE)).float())
    compare("grbm", Grbm(hm.real(VISIBLE)), "sm", torch.randn(ROWS, VISIBLE))
