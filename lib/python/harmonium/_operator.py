"""A loss as one registered operator, which `torch.compile` keeps inside its graph."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from ._mirrored import alive
from ._transforms import holding, places_of

if TYPE_CHECKING:
    from ._model import Model
    from ._objective import Objective


_before_start: "WeakKeyDictionary[Objective, list[Tensor]]" = WeakKeyDictionary()
"""Starting an objective may give its parameters new memory, while a running graph still has the old."""


@torch.library.custom_op("harmonium::loss", mutates_args=())
def _loss_and_gradients(
    objective: int,
    model: int,
    inputs: list[Tensor],
    wanted: list[bool],
    weights: Tensor | None,
    ticket: Tensor,
) -> list[Tensor]:
    """The inputs are the rows, and then the parameters. A `ticket` keeps two calls from counting as one."""
    modules: list[Any] = [alive[model], alive[objective]]
    own = [parameter for module in modules for parameter in module.parameters()]
    # An operator's kernel runs with autograd switched off in the dispatcher, which this undoes.
    with torch.inference_mode(False), torch.set_grad_enabled(any(wanted)):
        variables, places, changed = [inputs[0].detach().requires_grad_(wanted[0])], [], []
        for known, x, tracked in zip(own, inputs[1:], wanted[1:], strict=False):
            # Where the graph has changed a parameter, the module does not hold the new values yet.
            same = any(x.is_set_to(other) for other in (known, *_before_start.get(modules[1], ())))
            variables.append(known if same else x.detach().requires_grad_(tracked))
            holders = [] if same else [place for place in places_of(modules) if place[0][place[1]] is known]
            places += holders
            changed += [variables[-1]] * len(holders)
        if modules[1] not in _before_start:
            _before_start[modules[1]] = [x.detach() for x in modules[1].parameters()]
        with holding(places, changed):
            loss = modules[1]._loss(modules[0], variables[0], weights, None)
        modules[1].terms = {name: term.detach() for name, term in modules[1].terms.items()}
        by = [x for x, tracked in zip(variables, wanted, strict=True) if tracked]
        gradients = (
            torch.autograd.grad(loss, by, materialize_grads=True)
            if loss.requires_grad
            else map(torch.zeros_like, by)
        )
    types = [inputs[0].dtype, *(x.dtype for x, tracked in zip(inputs, wanted, strict=False) if tracked)]
    return [
        x.detach().to(kind, copy=True).contiguous() for x, kind in zip((loss, *gradients), types, strict=True)
    ]


@_loss_and_gradients.register_fake
def _(
    objective: int,
    model: int,
    inputs: list[Tensor],
    wanted: list[bool],
    weights: Tensor | None,
    ticket: Tensor,
) -> list[Tensor]:
    shapes = [x.new_empty(x.shape) for x, tracked in zip(inputs, wanted, strict=True) if tracked]
    return [inputs[0].new_empty(()), *shapes]


class _WithGradients(torch.autograd.Function):
    """A loss, its gradients, and then the tensors that those are by."""

    @staticmethod
    def forward(ctx: Any, loss: Tensor, *tensors: Tensor) -> Tensor:
        ctx.save_for_backward(*tensors[: len(tensors) // 2])
        return loss.clone()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [(upstream * gradient).to(gradient.dtype) for gradient in ctx.saved_tensors]
        return (None,) * (1 + len(gradients)) + tuple(gradients)


def traced_loss(objective: "Objective", model: "Model", rows: Tensor, weights: Tensor | None) -> Tensor:
    """The operator finds the gradient together with the loss, so the backward pass only scales it."""
    inputs = [model._rows(rows), *model.parameters(), *objective.parameters()]
    wanted = [torch.is_grad_enabled() and x.requires_grad for x in inputs]
    loss, *gradients = _loss_and_gradients(
        id(objective),
        id(model),
        [x.detach() for x in inputs],
        wanted,
        None if weights is None else weights.detach(),
        torch.rand(0),
    )
    attach: Any = _WithGradients.apply
    total: Tensor = attach(loss, *gradients, *(x for k, x in enumerate(inputs) if wanted[k]))
    return total
