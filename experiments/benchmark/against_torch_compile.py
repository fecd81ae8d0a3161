"""Times steps on a GPU beside the same steps written by hand, under torch.compile and a CUDA graph.

usage: against_torch_compile.py HARMONIUM_BENCH DEVICE, which .ci/gpu runs. On the device "cpu" it takes one
tiny size and no graph, which only shows that it works.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import softplus

COLUMNS, RATE = 784, 1e-4
Step = Callable[[], None]


def sm_loss(v: Tensor, w: Tensor, b: Tensor, c: Tensor, log_sigma: Tensor) -> Tensor:
    scale = torch.exp(-log_sigma)
    on = torch.sigmoid((v * scale) @ w + c)
    score = (on @ w.T - (v - b) * scale) * scale
    laplacian = (on * (1 - on)) @ ((scale * scale) @ (w * w)) - (scale * scale).sum()
    return (0.5 * (score * score).sum(1) + laplacian).mean()


def pl_loss(v: Tensor, w: Tensor, b: Tensor, c: Tensor) -> Tensor:
    sign, u = 1 - 2 * v, v @ w + c
    gains = (softplus(u[:, None] + sign[:, :, None] * w) - softplus(u)[:, None]).sum(2) + sign * b
    return softplus(gains).sum(1).mean()


def draw(log_odds: Tensor) -> Tensor:
    return (torch.rand_like(log_odds) < torch.sigmoid(log_odds)).float()


def sweep(v: Tensor, w: Tensor, b: Tensor, c: Tensor) -> None:
    v.copy_(draw(draw(v @ w + c) @ w.T + b))


def cd_step(v: Tensor, w: Tensor, b: Tensor, c: Tensor) -> None:
    u = v @ w + c
    x = draw(draw(u) @ w.T + b)
    up, down, rate = torch.sigmoid(u), torch.sigmoid(x @ w + c), RATE / len(v)
    w += rate * (v.T @ up - x.T @ down)
    b += rate * (v - x).sum(0)
    c += rate * (up - down).sum(0)


def descending(loss: Callable[..., Tensor], v: Tensor, start: list[Tensor]) -> Step:
    compiled = torch.compile(loss, fullgraph=True, dynamic=False)
    parameters = [x.clone().requires_grad_() for x in start]

    def step() -> None:
        gradients = torch.autograd.grad(compiled(v, *parameters), parameters)
        with torch.no_grad():
            torch._foreach_add_(parameters, gradients, alpha=-RATE)

    return step


def in_place(update: Callable[..., None], tensors: list[Tensor]) -> Step:
    compiled, own = torch.compile(update, fullgraph=True, dynamic=False), [x.clone() for x in tensors]
    return lambda: compiled(*own)


def milliseconds(step: Step, steps: int, on_gpu: bool) -> float:
    step()
    if on_gpu:
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            step()
            step()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
    run = graph.replay if on_gpu else step
    times = []
    for _ in range(3):
        start = time.perf_counter()
        for _ in range(steps):
            run()
        if on_gpu:
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start) / steps)
    return statistics.median(times)


def compare(bench: str, device: str, hidden: int, batch: int, steps: int) -> None:
    command = [bench, "--device", device, "--loops", str(hidden), str(batch), str(steps)]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    ours = {name: float(value) for name, value in map(str.split, lines)}
    with torch.device(device):
        pixels, bits = torch.randn(batch, COLUMNS), (torch.rand(batch, COLUMNS) < 0.13).float()
        start = [0.01 * torch.randn(COLUMNS, hidden), torch.zeros(COLUMNS), torch.zeros(hidden)]
        log_sigma = torch.zeros(COLUMNS)
    peers = {
        "`sm`": descending(sm_loss, pixels, [*start, log_sigma]),
        "a sweep": in_place(sweep, [bits, *start]),
        "`pl`": descending(pl_loss, bits, start),
        "CD-1": in_place(cd_step, [bits, *start]),
    }
    theirs = {}
    for peer, step in peers.items():
        try:
            theirs[peer] = milliseconds(step, steps, device != "cpu")
        except torch.OutOfMemoryError:  # The compiler may choose to store every term of the flips.
            theirs[peer] = float("nan")
    rows: list[tuple[str, str, str, float]] = [
        ("sm", "`sm`, `grbm`", "`sm`", 1),
        ("gibbs", "Gibbs sweep, `rbm`", "a sweep", 1),
    ]
    rows += [(name, f"`{name}`, `rbm`", "`pl`", 0.5) for name in ("pl", "rm")]
    rows += [("pl", "`pl`, `rbm`", "CD-1", 3)] if batch <= 100 else []
    for name, title, peer, target in rows:
        times = f"{ours[name]:.3f} | {peer} | {theirs[peer]:.3f} | {ours[name] / theirs[peer]:.2f}"
        print(f"| {title} {COLUMNS} × {hidden}, batch {batch} | {times} | {target} |", flush=True)


def main(bench: str, device: str) -> None:
    print(device if device == "cpu" else torch.cuda.get_device_name(device), "PyTorch", torch.__version__)
    print("\n| Step | ms | By hand | ms | Ratio | Target |\n|---|---|---|---|---|---|")
    for hidden, batch, steps in [(8, 10, 20)] if device == "cpu" else [(500, 100, 2000), (4096, 4096, 100)]:
        compare(bench, device, hidden, batch, steps)


if __name__ == "__main__":
    main(*sys.argv[1:])
