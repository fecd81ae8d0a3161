"""Times steps from Python beside the same steps derived by hand and compiled by JAX, on one core.

usage: ./run bench-xla [TEXT], with JAX on PYTHONPATH
"""

import sys
from collections.abc import Callable
from typing import Any

import harmonium as hm
import jax
import jax.numpy as jnp
import torch
from from_python import RATE, ROWS, Step, descending, race

Array = Any
Arrays = dict[str, Array]


def grbm_loss(p: Arrays, v: Array) -> Array:
    scale = jnp.exp(-p["log_sigma"])
    on = jax.nn.sigmoid((v * scale) @ p["W"] + p["hidden_bias"])
    slope = ((v - p["visible_bias"]) * scale - on @ p["W"].T) * scale
    variance = (on * (1 - on)) @ (scale**2 @ p["W"] ** 2)
    return jnp.mean(0.5 * (slope**2).sum(1) + variance) - (scale**2).sum()


def pot_loss(p: Arrays, v: Array) -> Array:
    u = v @ p["C"]
    rate = 1 + 0.5 * u**2
    mean = jnp.exp(p["log_gamma"]) / rate
    slope = (u * mean) @ p["C"].T
    return jnp.mean(0.5 * (slope**2).sum(1) + (mean * (u**2 / rate - 1)) @ (p["C"] ** 2).sum(0))


def mlp_energy(p: Arrays, v: Array) -> Array:
    x = v
    for k in range(3):
        x = (jax.nn.silu(x) if k > 0 else x) @ p[f"layer{k}.weight"].T + p[f"layer{k}.bias"]
    return x.sum() + 0.5 * (v**2).sum()


def mlp_loss(p: Arrays, v: Array) -> Array:
    def of_row(x: Array) -> Array:
        return 0.5 * (jax.grad(mlp_energy, 1)(p, x) ** 2).sum() - jnp.trace(jax.hessian(mlp_energy, 1)(p, x))

    return jax.vmap(of_row)(v).mean()


def leapfrog(p: Arrays, v: Array) -> Array:
    def step(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x = state[0] + 0.01 * state[1]
        return x, state[1] - 0.01 * jax.grad(mlp_energy, 1)(p, x)

    return jax.lax.fori_loop(0, 100, step, (v, jnp.zeros_like(v)))[0]


def gibbs(p: Arrays, v: Array) -> Array:
    def sweep(x: Array, key: Array) -> tuple[Array, None]:
        up, down = jax.random.split(key)
        h = jax.random.bernoulli(up, jax.nn.sigmoid(x @ p["W"] + p["hidden_bias"])).astype(x.dtype)
        return jax.random.bernoulli(down, jax.nn.sigmoid(h @ p["W"].T + p["visible_bias"])).astype(
            x.dtype
        ), None

    return jax.lax.scan(sweep, v, jax.random.split(jax.random.key(0), 100))[0]


def arrays_of(model: hm.Model) -> Arrays:
    return {name: jnp.array(x.detach().numpy()) for name, x in model.named_parameters()}


def report(case: str, ours: float, theirs: float) -> None:
    print(f"| {case} | {ours:.3f} | {theirs:.3f} | {ours / theirs:.2f} |", flush=True)


def compare_training(case: str, name: str, columns: int, hidden: Any, loss: Callable[..., Array]) -> None:
    model, rows = hm.model(name, columns=columns, hidden=hidden), torch.randn(ROWS, columns)
    objective, p, v = hm.objective("sm", model), arrays_of(model), jnp.array(rows.numpy())
    torch.testing.assert_close(objective(model, rows).item(), float(loss(p, v)), rtol=1e-3, atol=1e-3)
    update = jax.jit(lambda p, v: jax.tree.map(lambda x, g: x - RATE * g, p, jax.grad(loss)(p, v)))

    def theirs() -> None:
        p.update(jax.block_until_ready(update(p, v)))

    report(case, *race([descending(lambda: objective(model, rows), model.parameters()), theirs], 4))
    if columns * ROWS < 2000 and name != "mlp":
        options: dict[str, Any] = {"optimiser": "sgd", "lr": RATE, "batch": ROWS, "epochs": 10}
        last = hm.train(model, "sm", torch.randn(1000 * ROWS, columns), **options).history[-1]
        report(f"{case}, inside `train`", 1000 * last.seconds / last.step, race([theirs], 1)[0])


def compare_sampling(
    case: str, model: hm.Model, columns: int, steps: int, sampler: hm.Sampler, chain: Any
) -> None:
    rows, compiled = torch.randint(2, (ROWS, columns)).float(), jax.jit(chain)
    p, v = arrays_of(model), jnp.array(rows.numpy())
    both: list[Step] = [
        lambda: hm.advance(model, rows, steps, sampler),
        lambda: compiled(p, v).block_until_ready(),
    ]
    report(case, *race(both, 4))


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network, hmc = hm.model("mlp", columns=2, hidden=[64, 64]), hm.Sampler("hmc", leapfrog_steps=100)
    rbm = hm.model("rbm", columns=16, hidden=32)
    cases: list[tuple[Any, ...]] = [
        (compare_training, "`sm`, `grbm` 16 × 32", "grbm", 16, 32, grbm_loss),
        (compare_training, "`sm`, `pot` 8 × 16", "pot", 8, 16, pot_loss),
        (compare_training, "`sm`, `pot` 105 × 576", "pot", 105, 576, pot_loss),
        (compare_training, "`sm`, `grbm` 784 × 500", "grbm", 784, 500, grbm_loss),
        (compare_training, "`sm`, `mlp` 2–64–64", "mlp", 2, [64, 64], mlp_loss),
        (compare_training, "`sm`, `mlp` 16–64–64", "mlp", 16, [64, 64], mlp_loss),
        (compare_sampling, "100 leapfrog steps, `mlp` 2–64–64", network, 2, 1, hmc, leapfrog),
        (compare_sampling, "100 Gibbs sweeps, `rbm` 16 × 32", rbm, 16, 100, hm.Sampler("gibbs"), gibbs),
    ]
    print("| Step | ms | XLA, ms | Ratio |\n|---|---|---|---|")
    for compare, case, *arguments in cases:
        if "".join(sys.argv[1:]) in case:
            compare(case, *arguments)
