"""What exported formulas call. An export gets those that it needs; each calls earlier ones only."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor


def _rows_and_arrays(x: Any, p: Mapping[str, Any]) -> tuple[Tensor, dict[str, Tensor]]:
    rows = torch.as_tensor(x)
    if rows.dim() < 2:
        raise ValueError(f"the input has shape {list(rows.shape)}, but needs a row for each example")
    rows = rows.flatten(1) if rows.is_floating_point() else rows.flatten(1).double()
    return rows, {name: torch.as_tensor(array).to(rows) for name, array in p.items()}


def _as_units(v: Tensor, blocks: list[tuple[int, int]]) -> Tensor:
    """A one-hot unit may come as its columns, or as the number of its state."""
    if v.shape[1] == sum(count * states for count, states in blocks):
        return v
    counts = [count for count, _ in blocks]
    if v.shape[1] != sum(counts):
        raise ValueError(f"the data have {v.shape[1]} columns, and the model takes {sum(counts)}")
    parts = [
        x if states == 1 else torch.nn.functional.one_hot(x.long(), states).flatten(1).to(v)
        for x, (_, states) in zip(v.split(counts, 1), blocks, strict=True)
    ]
    return torch.cat(parts, 1)


def _by_chunks(function: Callable[..., Tensor], x: Tensor, p: dict[str, Tensor], rows: int) -> Tensor:
    return torch.cat([function(part, p) for part in x.split(rows)])


def _side_by_side(x: Tensor, *values: Tensor) -> Tensor:
    return torch.cat([value.expand(len(x), -1) for value in values], 1)


def _grid(start: int, sizes: tuple[int, ...], steps: tuple[int, ...]) -> Tensor:
    places = torch.tensor([start])
    for size, step in zip(sizes, steps, strict=True):
        places = (places[:, None] + step * torch.arange(size)).flatten()
    return places


def _indicator(places: Tensor, height: int) -> Tensor:
    return torch.arange(height)[:, None] == places


def _add_at(x: Tensor, places: Tensor, width: int) -> Tensor:
    return x.new_zeros(*x.shape[:-1], width).index_add(-1, places.to(x.device), x)


def _peak(x: Tensor, places: Tensor, width: int) -> Tensor:
    """The greatest entry of each group, which keeps exponentials in range and changes no result."""
    peaks = x.new_full((*x.shape[:-1], width), -math.inf)
    return peaks.scatter_reduce(-1, places.to(x.device).expand_as(x), x.detach(), "amax").nan_to_num(0, 0, 0)


def _solve(matrix: Tensor, b: Tensor) -> Tensor:
    if matrix.dim() == 2:
        return b @ torch.inverse(matrix).mT
    solution: Tensor = torch.linalg.solve(matrix, b.expand(len(matrix), -1)[..., None])
    return solution[..., 0]


def _softplus(x: Tensor) -> Tensor:
    return -torch.nn.functional.logsigmoid(-x)


def _logaddexp(*terms: Tensor) -> Tensor:
    return torch.stack(torch.broadcast_tensors(*terms)).logsumexp(0)


def _logsumexp(x: Tensor, states: int, pool: bool = False) -> Tensor:
    """Over each unit's states. A pool has one more, at 0."""
    return torch.nn.functional.pad(x.unflatten(-1, (-1, states)), (0, int(pool))).logsumexp(-1)


def _softmax(x: Tensor, states: int, pool: bool = False) -> Tensor:
    return (x - _logsumexp(x, states, pool).repeat_interleave(states, -1)).exp()


def _tree_messages(unary: Tensor, pairs: Tensor, parents: list[int], states: list[int]) -> list[Tensor]:
    """For each unit along a tree, the log-mass of all at and below it, as [rows, its state, its parent's].

    The roots come first, with the parent -1, and every other unit follows its parent.
    """
    most, roots = max(states), parents.count(-1)
    lacking = torch.arange(most, device=unary.device) >= torch.tensor(states, device=unary.device)[:, None]
    below = list(unary.unflatten(-1, (-1, most)).masked_fill(lacking, -1e30)[..., None].unbind(-3))
    tables = pairs.unflatten(-1, (-1, most, most)).unbind(-3)
    for unit in reversed(range(roots, len(parents))):
        below[unit] = below[unit] + tables[unit - roots]
        below[parents[unit]] = below[parents[unit]] + below[unit].logsumexp(-2)[..., None]
    return below


def _tree_log_mass(unary: Tensor, pairs: Tensor, parents: list[int], states: list[int]) -> Tensor:
    roots = _tree_messages(unary, pairs, parents, states)[: parents.count(-1)]
    return torch.stack(torch.broadcast_tensors(*roots)).logsumexp(-2).sum(0)


def _tree_marginals(unary: Tensor, pairs: Tensor, parents: list[int], states: list[int]) -> Tensor:
    marginals: list[Tensor] = []
    for below, parent in zip(_tree_messages(unary, pairs, parents, states), parents, strict=True):
        given = below.softmax(-2)
        marginals.append(given if parent < 0 else given @ marginals[parent])
    return torch.cat(torch.broadcast_tensors(*marginals), -2)[..., 0]


def _trigamma(x: Tensor) -> Tensor:
    """PyTorch's own is good to nine digits only, unless x is large."""
    return torch.polygamma(1, x + 6) + (x[..., None] + torch.arange(6).to(x)).pow(-2).sum(-1)


def _half_log_mass(z: Tensor) -> Tensor:
    """The logarithm of the integral of exp(zt - t^2/2) over t > 0."""
    beyond = (z - 10).relu()
    scaled: Tensor = torch.special.erfcx(-z.clamp_max(10) / math.sqrt(2))
    return scaled.log() + beyond * (beyond / 2 + 10) + math.log(math.pi / 2) / 2


def _half_moment(z: Tensor, k: int) -> Tensor:
    """E[t^k] under that density, from the ratios of successive moments. They recur downwards in the tail."""
    near, far = z.clamp_min(-5), z.clamp_max(-3)
    ratio, upwards = near + (-_half_log_mass(near)).exp(), torch.ones_like(z)
    for n in range(1, k + 1):
        upwards, ratio = upwards * ratio, near + n / ratio
    ratio, downwards = (far + (far**2 + 164).sqrt()) / 2, torch.ones_like(z)
    for n in range(40, 0, -1):
        ratio = n / (ratio - far)
        downwards = downwards * ratio if n <= k else downwards
    return torch.where(z < -4, downwards, upwards)


def _gaussian(size: int, *coefficients: Tensor) -> Tensor:
    """From those of y[i] y[j] for j >= i, each followed by that of y[i], with a column for each group.

    Gives the log-mass, the means and the covariances, each as a run of such columns.
    """
    entries = torch.stack(torch.broadcast_tensors(*coefficients), -1)
    rows, columns = torch.triu_indices(size, size + 1)
    upper = _add_at(entries, rows * (size + 1) + columns, size * (size + 1)).unflatten(-1, (size, -1))
    precision, field = -upper[..., :size] - upper[..., :size].mT, upper[..., size]
    covariance = torch.inverse(precision)
    mean = (covariance @ field[..., None])[..., 0]
    log_mass = ((mean * field).sum(-1) - torch.logdet(precision / (2 * math.pi))) / 2
    return torch.cat([log_mass[..., None], mean, covariance.flatten(-2)], -1).mT.flatten(-2)


def _pull_back(
    function: Callable[..., Tensor], xs: list[Tensor], k: int, weights: Tensor | None = None
) -> Tensor:
    """The derivative of sum(weights * function(*xs)) by xs[k]."""
    y, pull = torch.func.vjp(lambda x: function(*xs[:k], x, *xs[k + 1 :]), xs[k].contiguous())[:2]
    slope: Tensor = pull(torch.ones_like(y) if weights is None else weights.reshape(y.shape))[0]
    return slope


def _entrywise(function: Callable[..., Tensor], by: tuple[int, ...], *operands: Tensor) -> Tensor:
    """The function, differentiated by each of the operands that are listed."""
    xs = list(torch.broadcast_tensors(*operands))
    return _pull_back(lambda *ys: _entrywise(function, by[1:], *ys), xs, by[0]) if by else function(*xs)


def _map_pictures(
    function: Callable[[Tensor], Tensor],
    x: Tensor,
    source: tuple[tuple[int, ...], bool],
    target: tuple[tuple[int, ...], bool],
) -> Tensor:
    """A row holds pictures of (count, channels, sizes...), with the channels innermost if flagged."""
    (_, channels, *sizes), channels_last = source
    pictures = (
        x.reshape(-1, *sizes, channels).movedim(-1, 1) if channels_last else x.reshape(-1, channels, *sizes)
    )
    y = function(pictures)[(slice(None), *map(slice, target[0][1:]))]
    return (y.movedim(1, -1) if target[1] else y).reshape(*x.shape[:-1], math.prod(target[0]))


def _map_pictures_back(
    function: Callable[[Tensor], Tensor],
    y: Tensor,
    source: tuple[tuple[int, ...], bool],
    target: tuple[tuple[int, ...], bool],
) -> Tensor:
    """The transpose of that linear map."""
    origin = y.new_zeros(*y.shape[:-1], math.prod(source[0]))
    return _pull_back(lambda x: _map_pictures(function, x, source, target), [origin], 0, y)


def _on_rows(
    function: Callable[..., Tensor],
    shapes: list[tuple[int, ...]],
    use: str,
    by: tuple[int, ...],
    height: int,
    *operands: Tensor,
) -> Tensor:
    """An operation on whole rows, or one of its derivatives. A shape that starts with -1 holds rows."""
    varying = [k >= len(shapes) or shapes[k][:1] == (-1,) for k in range(len(operands))]
    leading = torch.broadcast_shapes(*(x.shape[:-1] for x in operands), (height,) if height > 1 else ())
    rows = math.prod(leading)
    xs = [
        x.expand(*leading, -1).reshape(rows, -1) if vary else x
        for x, vary in zip(operands, varying, strict=True)
    ]
    xs, extra = xs[: len(shapes)], xs[len(shapes) :]

    def value(*ys: Tensor) -> Tensor:
        return function(
            *(y.reshape(shape).contiguous() for y, shape in zip(ys, shapes, strict=True))
        ).reshape(rows, -1)

    def along(inner: Callable[..., Tensor], weights: Tensor | None) -> Callable[..., Tensor]:
        return lambda *ys: torch.stack(
            [
                (_pull_back(inner, list(ys), k, weights) * t).sum(1, True)
                for k, t in zip(by, extra[1:], strict=True)
            ]
        ).sum(0)

    if use == "value":
        y = value(*xs)
    elif use == "pull_back":
        y = _pull_back(value, xs, by[0], extra[0])
    elif use == "push_forward":
        y = _pull_back(lambda w: _pull_back(value, xs, by[0], w), [torch.zeros_like(value(*xs))], 0, extra[0])
    else:
        y = along(along(value, extra[0]), None)(*xs)
    return y.reshape(*leading, -1)
