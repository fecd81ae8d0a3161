"""Times `hm.laplacian` beside folx and `torch.func`, on one core.

usage: ./run bench-laplacian, with JAX and folx on PYTHONPATH
"""

from collections.abc import Callable
from typing import Any

import folx
import harmonium as hm
import jax
import jax.numpy as jnp
import numpy as np
import torch
from from_python import ROWS, race
from torch import Tensor

Array = Any
Network = Callable[[Any, list[Array], Array], Array]
"""Of `torch` or `jax.numpy`, the weights, and some rows."""


def dense(xp: Any, w: list[Array], x: Array) -> Array:
    return xp.tanh(xp.tanh(xp.tanh(x @ w[0]) @ w[1]) @ w[2]) @ w[3]


def convolutional(xp: Any, w: list[Array], x: Array) -> Array:
    def layer(y: Array, filters: Array) -> Array:
        return xp.tanh(torch.conv2d(y, filters) if xp is torch else jax.lax.conv(y, filters, (1, 1), "VALID"))

    return layer(layer(x.reshape(-1, 1, 12, 12), w[0]), w[1]).sum((2, 3)) @ w[2]


def transformer(xp: Any, w: list[Array], x: Array) -> Array:
    tokens = xp.tanh(x.reshape(len(x), -1, 3) @ w[0])
    scores = xp.exp((tokens @ w[1]) @ (tokens @ w[2]).mT / 32**0.5)
    tokens = tokens + scores / scores.sum(2)[..., None] @ (tokens @ w[3])
    return (tokens + xp.tanh(tokens @ w[4])).sum(1) @ w[5]


CASES: dict[str, tuple[Network, int, list[tuple[int, ...]]]] = {
    "dense, 32–256–256–256": (dense, 32, [(32, 256), (256, 256), (256, 256), (256,)]),
    "two convolutions of 8 filters, 12 × 12": (convolutional, 144, [(8, 1, 3, 3), (8, 8, 3, 3), (8,)]),
    "a transformer layer, 10 tokens of 3, width 32": (transformer, 30, [(3, 32), *[(32, 32)] * 4, (32,)]),
}


def compare(name: str, network: Network, columns: int, shapes: list[tuple[int, ...]]) -> None:
    weights, x = [torch.randn(shape) / shape[0] ** 0.5 for shape in shapes], torch.randn(ROWS, columns)
    arrays, rows = [jnp.asarray(w.numpy()) for w in weights], jnp.asarray(x.numpy())

    def of_row(row: Tensor) -> Any:
        return network(torch, weights, row[None])[0]

    ours = hm.laplacian(lambda rows: network(torch, weights, rows))
    hessians = torch.func.vmap(torch.func.hessian(of_row))

    def by_folx(w: list[Array], rows: Array) -> Array:
        # With this threshold it keeps sparse Jacobians for pairs of tokens, which read 6 coordinates.
        forward = folx.forward_laplacian(lambda row: network(jnp, w, row[None])[0], sparsity_threshold=6)
        return jax.vmap(forward)(rows).laplacian

    compiled = jax.jit(by_folx)
    steps: list[Callable[[], Any]] = [
        lambda: ours(x),
        lambda: compiled(arrays, rows).block_until_ready(),
        lambda: hessians(x).diagonal(0, 1, 2).sum(1),
    ]
    expected, *others = (np.asarray(step()) for step in steps)
    for other in others:
        np.testing.assert_allclose(other, expected, atol=1e-3 * np.abs(expected).max())
    print(f"| {name} | {' | '.join(f'{time:.1f}' for time in race(steps, 3))} |", flush=True)


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("| Network | Harmonium, ms | folx, ms | `torch.func`, ms |\n|---|---|---|---|")
    for title, case in CASES.items():
        compare(title, *case)
