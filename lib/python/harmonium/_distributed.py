"""DistributedDataParallel averages the gradients only of what was computed inside its `forward`."""

import gc
from collections.abc import Callable

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from . import _native
from ._model import Deferred, Model
from ._native import Error


def inside(wrapper: DistributedDataParallel, objective: nn.Module, loss: Callable[[], Tensor]) -> Tensor:
    """The loss, computed within the wrapper's `forward`. The objective's own gradients are averaged too."""

    def averaged(gradient: Tensor) -> Tensor:
        total = gradient.clone()
        dist.all_reduce(total, group=wrapper.process_group)
        return total / dist.get_world_size(wrapper.process_group)

    for parameter in objective.parameters():
        hooks = (parameter._backward_hooks or {}).values()
        if parameter.requires_grad and not any(hook.__qualname__ == averaged.__qualname__ for hook in hooks):
            parameter.register_hook(torch.utils.hooks.unserializable_hook(averaged))
    result: Tensor = wrapper(Deferred(loss))
    return result


def is_active() -> bool:
    """Whether this is inside a wrapper's `forward`."""
    return DistributedDataParallel._get_active_ddp_module() is not None


def share_parameters(objective: nn.Module) -> None:
    """Each rank has started the objective from its own rows. In a wrapper, all take the first's values."""
    if (wrapper := DistributedDataParallel._get_active_ddp_module()) is not None:
        for parameter in objective.parameters():
            dist.broadcast(parameter.data, group=wrapper.process_group, group_src=0)


def require_synchronised(model: Model) -> None:
    """Refuses a model that has been taken out of its wrapper."""
    if not (torch.is_grad_enabled() and dist.is_available() and dist.is_initialized()):
        return
    listened = {id(tensor) for tensor in model.parameters() if _native.has_gradient_listeners(tensor)}
    if not listened or is_active():
        return
    for wrapper in gc.get_objects():
        if type(wrapper) in (DistributedDataParallel, *DistributedDataParallel.__subclasses__()) and any(
            id(tensor) in listened for tensor in wrapper.parameters()
        ):
            raise Error(
                "the model is wrapped in DistributedDataParallel, which would not average this loss's "
                "gradients, so the ranks would drift apart; give the objective the wrapper, as in "
                "objective(ddp, rows), and not ddp.module. For a loss that you only look at, use "
                "torch.no_grad()"
            )
