"""Times a step of each energy in the gallery, in plain gradients of its free energy, on one thread.

usage: ./run gallery [TEXT], for the entries whose class or title contains TEXT
"""

import statistics
import sys
import time
from collections.abc import Callable

import assorted  # noqa: F401
import continuous  # noqa: F401
import discrete  # noqa: F401
import harmonium as hm
import torch
from entry import GALLERY, Entry

ROWS = 100


def milliseconds(loss: Callable[[], torch.Tensor], model: Entry) -> float:
    """The median time of a loss and its gradient. The first call, which analyses the energy, is left out."""
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < 500:
        start = time.perf_counter()
        model.zero_grad()
        torch.autograd.backward(loss())
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times[1:])


def cost(model: Entry) -> tuple[float, float]:
    """Of a step, and of a plain gradient. Without hidden units that is autograd's, of the energy itself."""
    rows, objective = model.rows(ROWS), hm.objective(model.objective, model)
    step = milliseconds(lambda: objective(model, rows), model)
    has_hidden_units = bool(hm.explain(model).hidden_families)
    return step, milliseconds(
        lambda: (model(rows) if has_hidden_units else model.energy(rows, {})).mean(), model
    )


def main(text: str = "") -> None:
    torch.set_num_threads(1)
    print("| Energy | Source | Size | By | ms | Gradients |\n|---|---|---|---|---|---|")
    ratios = []
    for kind in GALLERY:
        if text not in f"{kind.__name__} {kind.__doc__}":
            continue
        torch.manual_seed(0)
        step, plain = cost(kind())
        ratios.append(step / plain)
        cells = [*str(kind.__doc__).split("; "), f"`{kind.objective}`", f"{step:.1f}", f"{ratios[-1]:.1f}"]
        print(f"| {' | '.join(cells)} |", flush=True)
    print(
        f"\nThe median is {statistics.median(ratios):.1f}, and {sum(x > 100 for x in ratios)} cost over 100."
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
