"""The backward pass differentiates what the forward pass ran, at sizes that take chunks."""

import gc
import os
import subprocess
import sys
import textwrap

import harmonium as hm
import pytest
import torch
from histories import Network, Softplus, brute_loss
from support import Custom, Rbm, over_reals, rows
from torch import nn
from torch.func import functional_call
from torch.testing import assert_close

REAL_SIZE = 400


def network(*traits):
    return Network("binary", 64, 48, False, set(traits)).double()


def batch(count=REAL_SIZE):
    return (torch.randn(count, 64) > 0).double()


def pl(model, v):
    return hm.objective("pl", model)(model, v)


def plain_pl(model, v):
    return brute_loss("pl", model.energy, v, False)


def gradient(loss, tensors):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, list(tensors))])


@pytest.mark.parametrize("traits", [(), ("custom",)])
@pytest.mark.parametrize("count", [100, REAL_SIZE])
def test_a_member_may_change_before_backward(traits, count):
    model, v = network(*traits), batch(count)
    expected = gradient(plain_pl(model, v), model.parameters())
    loss = pl(model, v)
    model.beta = 1.8
    model.gain = 2 * model.gain
    assert_close(gradient(loss, model.parameters()), expected)


def test_losses_at_two_temperatures_add_up():
    model, v = network(), batch()

    def total(loss):
        return sum(loss(model, v) for model.beta in (1.0, 2.5))

    assert_close(gradient(total(pl), model.parameters()), gradient(total(plain_pl), model.parameters()))


def test_dropout_may_be_switched_off_before_backward():
    model, v = network("dropout"), batch()
    loss = pl(model, v)
    model.given_mask = model.masks[len(v)]
    expected = gradient(plain_pl(model, v), model.parameters())
    model.given_mask = None
    assert_close(gradient(loss, model.eval().parameters()), expected)


class Loss(nn.Module):
    def __init__(self, model, loss):
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, v):
        return self.loss(self.model, v)


def test_swapped_parameters_get_the_gradient():
    model, v = network(), batch()
    flat = torch.randn(sum(map(torch.numel, model.parameters())), dtype=torch.float64).div(5).requires_grad_()
    parts = flat.split([parameter.numel() for parameter in model.parameters()])
    swapped = {
        f"model.{name}": part.view_as(own)
        for (name, own), part in zip(model.named_parameters(), parts, strict=True)
    }
    ours, plain = (functional_call(Loss(model, loss), swapped, v) for loss in (pl, plain_pl))
    assert_close(gradient(ours, [flat]), gradient(plain, [flat]))


@pytest.mark.parametrize("owned", [False, True])
def test_an_encoders_output_gets_its_gradient_once(owned):
    model, encoder, v = network("outside"), nn.Linear(3, 48).double(), batch()
    if owned:
        model.encoder = encoder
    encoder.bias.register_hook(lambda slope: 2 * slope)
    model.first.bias.register_hook(lambda slope: 3 * slope)
    results = []
    for loss in (pl, plain_pl):
        # The energy reads the first layer's bias by itself, and again through this.
        model.outside = encoder(torch.ones(3).double()).tanh() * model.first.bias
        results.append(gradient(loss(model, v), [model.outside, *model.parameters(), *encoder.parameters()]))
    assert_close(*results)


def test_a_parameter_that_the_energy_masks_in_place_gets_its_gradient():
    def masked(m, v, h, u):
        m.wide.weight.data *= m.mask
        return m.wide(v).tanh().cumsum(1).sin().sum(1)

    model, v = Custom(hm.binary(64), None, masked), batch()
    model.wide, model.mask = nn.Linear(64, 48).double(), torch.ones(48, 64).tril().double()
    ours, plain = (gradient(loss(model, v), model.wide.parameters()) for loss in (pl, plain_pl))
    assert_close(ours, plain)


def test_the_model_may_be_gone_before_backward():
    model, v = network(), batch()
    parameters = list(model.parameters())
    expected, loss = gradient(plain_pl(model, v), parameters), pl(model, v)
    del model
    gc.collect()
    assert_close(gradient(loss, parameters), expected)


@pytest.mark.parametrize("general", [False, True])
def test_log_z_is_that_of_the_forward_pass(general):
    model = Custom(hm.binary(17), hm.binary(2), lambda m, v, h, u: (m.beta * u.sin() * h).sum(1))
    model.beta = 0.7
    model.force_general_path(general)
    states = ((torch.arange(2**17)[:, None] >> torch.arange(17)) & 1).double()
    expected = nn.functional.softplus(-0.7 * (states @ model.W).sin()).sum(1).logsumexp(0)
    log_z = hm.log_partition(model)
    model.beta = 2.0
    assert_close(log_z, expected)
    assert_close(gradient(log_z, [model.W]), gradient(expected, [model.W]))


def test_a_step_that_cannot_be_replayed_is_right_or_refused():
    def hooked(m, v, h, u):
        features = Softplus.apply(m.wide(v), m.beta)
        if features.requires_grad:
            features.register_hook(lambda slope: 0.5 * slope)
        return features.sin().sum(1)

    model, v = Custom(hm.binary(64), None, hooked), batch()
    model.wide, model.beta = nn.Linear(64, 48).double(), 1.0
    assert_close(
        gradient(pl(model, v), [model.wide.weight]), gradient(plain_pl(model, v), [model.wide.weight])
    )
    loss = pl(model, v)
    model.beta = 1.8
    with pytest.raises(RuntimeError, match=r"call backward\(\) before"):
        loss.backward()


@pytest.mark.parametrize("traits", ["", "custom"])
def test_memory_stays_bounded(traits):
    # All the flips' activations would take 1.5 GB.
    code = f"""
        import resource, torch, harmonium as hm
        from histories import Network
        model = Network("binary", 200, 400, False, {{"{traits}"}})
        v, losses = (torch.randn(1000, 200) > 0).float(), []
        objective = hm.objective("pl", model)
        objective(model, v[:50]).backward()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        objective(model, v).backward()
        print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
    """
    result = subprocess.run(
        [sys.executable, "-Bc", textwrap.dedent(code)],
        cwd=os.path.dirname(__file__),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) < 150


def with_stale(make):
    model = over_reals(lambda m, v, u: (v @ m.stale).tanh().sum(1))
    model.stale = make(model.W)
    return model


@pytest.mark.parametrize(
    "make",
    [
        lambda W: 0.3 * W,
        lambda W: W.exp(),
        lambda W: W.detach().clone(),
        lambda W: -2 * W.detach(),
        lambda W: W.data,
    ],
)
def test_the_first_call_refuses_a_stale_copy(make):
    model = with_stale(make)
    objective = hm.objective("sm", model)
    for _ in range(2):
        with pytest.raises(hm.Error, match="in place of its parameter 'W'.*in energy"):
            objective(model, rows())


def test_a_stale_part_is_refused_once_it_has_outlasted_an_update():
    model = with_stale(lambda W: W[:, :1] + 1)
    objective, optimiser = hm.objective("sm", model), torch.optim.SGD(model.parameters(), 0.1)
    objective(model, rows()).backward()
    optimiser.step()
    with pytest.raises(hm.Error, match="parameter 'W'"):
        objective(model, rows())


def test_a_view_and_a_tensor_that_is_made_anew_are_no_stale_copies():
    model = with_stale(lambda W: W[:, :1])
    objective, optimiser = hm.objective("sm", model), torch.optim.SGD(model.parameters(), 0.1)
    other, before = hm.objective("sm", model), model.W.detach().clone()
    objective(model, rows()).backward()
    for _ in range(3):
        optimiser.step()
        model.stale = model.W[:, :1] + 1
        other(model, rows()).backward()
    assert not torch.equal(model.W, before)


def test_only_the_first_call_warns_of_an_improper_density():
    calls = []
    model = Custom(
        hm.real(3), None, lambda m, v, h, u: calls.append(0) or u.tanh().sum(1) - v.square().sum(1)
    )
    objective = hm.objective("dsm", model)
    with pytest.warns(UserWarning, match="cannot be normalised"):
        objective(model, rows())
    calls.clear()
    objective(model, rows())
    assert len(calls) == 1


def test_validating_by_fpcd_leaves_a_graph_valid():
    model, v = Rbm(4, 3), (torch.randn(9, 4) > 0).float()
    loss = model.W.square().sum()
    hm.objective("fpcd", model)(model, v)
    assert_close(gradient(loss, [model.W]), 2 * model.W.flatten())


RANK = """
    import sys, torch, torch.distributed as dist, harmonium as hm
    from torch.nn.parallel import DistributedDataParallel
    from support import Rbm
    rank = int(sys.argv[1])
    dist.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=2)
    torch.manual_seed(0)
    data = (torch.randn(2, 20, 4) > torch.tensor([-0.5, 0.5]).view(2, 1, 1)).float()
    for model in (Rbm(4, 3), hm.model("rbm", columns=4, hidden=3)):
        whole = torch.autograd.grad(hm.objective("pl", model)(model, data.flatten(0, 1)), model.W)[0]
        ddp = DistributedDataParallel(model)
        try:
            hm.objective("pl", model)(ddp.module, data[rank])
            sys.exit("not refused")
        except hm.Error as error:
            assert "objective(ddp, rows)" in str(error)
        with torch.no_grad():
            hm.objective("pl", model)(ddp.module, data[rank])
        hm.objective("pl", ddp)(ddp, data[rank]).backward()
        torch.testing.assert_close(model.W.grad, whole)

        torch.manual_seed(rank)
        nce = hm.objective("nce", ddp)
        optimiser = torch.optim.SGD([*ddp.parameters(), *nce.parameters()], 0.1)
        for _ in range(3):
            optimiser.zero_grad()
            nce(ddp, data[rank]).backward()
            optimiser.step()
        for tensor in (model.W, nce.log_z):
            first = tensor.detach().clone()
            dist.broadcast(first, 0)
            assert torch.equal(first, tensor)
        torch.manual_seed(0)
    dist.destroy_process_group()
"""


def test_distributed_data_parallel_keeps_the_ranks_together(tmp_path):
    ranks = [
        subprocess.Popen(
            [sys.executable, "-Bc", textwrap.dedent(RANK), str(rank), tmp_path / "store"],
            cwd=os.path.dirname(__file__),
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    try:
        for rank in ranks:
            errors = rank.communicate(timeout=200)[1]
            assert rank.returncode == 0, errors
    finally:
        for rank in ranks:
            rank.kill()
