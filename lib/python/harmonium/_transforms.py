"""Derived quantities under `torch.func`.

The library works on plain tensors. So each call becomes one autograd function, whose derivatives are further
functions of the same kind, and which a transform unwraps before the library sees anything.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as tree

from ._mirrored import slots
from ._native import Error

Function = Callable[..., tuple[Tensor, ...]]
Place = tuple[dict[str, Any], str]


def places_of(modules: Sequence[nn.Module]) -> list[Place]:
    """Where the modules hold tensors."""
    return [
        (table, name)
        for module in modules
        for table, name in slots(module)
        if isinstance(table[name], Tensor)
    ]


@contextmanager
def holding(places: Sequence[Place], tensors: Sequence[Tensor]) -> Iterator[None]:
    """Puts the tensors in those places for a while."""
    before = [table[name] for table, name in places]
    try:
        for (table, name), tensor in zip(places, tensors, strict=True):
            table[name] = tensor
        yield
    finally:
        for (table, name), tensor in zip(places, before, strict=True):
            table[name] = tensor


def _gradients(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], weights: Sequence[Tensor], keep: bool
) -> tuple[Tensor, ...]:
    used = [(y, weight) for y, weight in zip(outputs, weights, strict=True) if y.requires_grad]
    if not used:
        return tuple(map(torch.zeros_like, inputs))
    roots, upstream = zip(*used, strict=True)
    return torch.autograd.grad(roots, inputs, upstream, create_graph=keep, materialize_grads=True)


def _derivative(function: Function, count: int, by: Sequence[int], forward: bool) -> Function:
    """Takes the function's `count` inputs, and then their tangents or else its outputs' gradients."""

    def derivative(*given: Tensor) -> tuple[Tensor, ...]:
        nested, inputs, directions = torch.is_grad_enabled(), list(given[:count]), given[count:]
        with torch.enable_grad():
            for k in by:
                inputs[k] = (
                    inputs[k].clone()
                    if nested and inputs[k].requires_grad
                    else inputs[k].detach().requires_grad_()
                )
            outputs, variables = function(*inputs), [inputs[k] for k in by]
            if not forward:
                return _gradients(outputs, variables, directions, nested)
            # J'w is linear in w, so pulling the tangents back through it gives Jt.
            weights = [torch.zeros_like(y, requires_grad=True) for y in outputs]
            return _gradients(_gradients(outputs, variables, weights, True), weights, directions, nested)

    return derivative


class _Plain(torch.autograd.Function):
    @staticmethod
    def forward(function: Function, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(output.clone() for output in function(*inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.function = inputs[0]
        ctx.save_for_backward(*inputs[1:])
        ctx.save_for_forward(*inputs[1:])
        ctx.shapes = [(y.shape, y.dtype, y.device) for y in output]
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        by = [k for k, needed in enumerate(ctx.needs_input_grad[1:]) if needed]
        weights = [
            torch.zeros(shape, dtype=dtype, device=device) if given is None else given
            for given, (shape, dtype, device) in zip(upstream, ctx.shapes, strict=True)
        ]
        found = dict(
            zip(
                by,
                _apply(_derivative(ctx.function, len(inputs), by, False), *inputs, *weights),
                strict=True,
            )
        )
        return None, *map(found.get, range(len(inputs)))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        inputs = ctx.saved_tensors
        by = [k for k, tangent in enumerate(tangents) if tangent is not None]
        return _apply(_derivative(ctx.function, len(inputs), by, True), *inputs, *(tangents[k] for k in by))

    @staticmethod
    def vmap(info: Any, axes: tuple[int | None, ...], function: Function, *inputs: Tensor) -> Any:
        results = [
            _apply(
                function,
                *(x if axis is None else x.select(axis, i) for x, axis in zip(inputs, axes[1:], strict=True)),
            )
            for i in range(info.batch_size)
        ]
        return tuple(map(torch.stack, zip(*results, strict=True))), (0,) * len(results[0])


_apply: Function = _Plain.apply


def transformed(call: Callable[..., Any], modules: Sequence[nn.Module], arguments: Any, keywords: Any) -> Any:
    """`call(*arguments, **keywords)`, as a function of the tensors among those and in the modules."""
    leaves, layout = tree.tree_flatten((arguments, keywords))
    positions = [k for k, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
    places = [
        (table, name)
        for table, name in places_of(modules)
        if table[name].requires_grad or torch._C._functorch.is_functorch_wrapped_tensor(table[name])
    ]
    generator = next((leaf for leaf in leaves if isinstance(leaf, torch.Generator)), None)
    leaves = [None if leaf is generator else leaf for leaf in leaves]
    with torch._functorch.pyfunctorch.temporarily_clear_interpreter_stack():
        seed = int(torch.randint(2**62, (), generator=generator))
    result_layout: list[tree.TreeSpec] = []

    def function(*tensors: Tensor) -> tuple[Tensor, ...]:
        given = dict(zip(positions, tensors, strict=False))
        own, named = tree.tree_unflatten([given.get(k, leaf) for k, leaf in enumerate(leaves)], layout)
        # Each derivative evaluates the call again, and must see the same draws and the same state.
        with holding(places, tensors[len(positions) :]), torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            state = [(x, x._version) for module in modules for x in module.buffers()]
            outputs, found = tree.tree_flatten(call(*own, **named))
        if any(x._version != version for x, version in state):
            raise Error(
                "torch.func evaluates a call again for each derivative, and this one changes a buffer, as "
                "persistent chains do; use backward()"
            )
        result_layout[:] = [found]
        return tuple(outputs)

    outputs = _apply(function, *(leaves[k] for k in positions), *(table[name] for table, name in places))
    return tree.tree_unflatten(outputs, result_layout[0])
