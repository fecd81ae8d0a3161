"""Hidden variables that can only be sampled, against sums over a grid of their two dimensions."""

import math

import harmonium as hm
import pytest
import torch
from test_domains import gauss, product


class Decoder(hm.Model):
    def __init__(self, switches):
        super().__init__()
        self.visible("v", hm.real(3))
        self.hidden("z", hm.real(2))
        self.net = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 3))
        self.net[2].weight.data *= 3
        self.switches = switches
        if switches:
            self.hidden("s", hm.binary(2))

    def continuous(self, v, z):
        return 0.5 * z.square().sum(-1) + (v - self.net(z)).square().sum(-1)

    def energy(self, v, h):
        return self.continuous(v, h["z"]) - ((h["s"] * h["z"]).sum(1) if self.switches else 0)

    def logits(self, v):
        """The grid, and the log mass of each of its points with each row."""
        a, b, w = product(gauss(80, -8, 8), gauss(80, -8, 8))
        z = torch.stack([a, b], 1)
        prior = w.log() + (torch.nn.functional.softplus(z).sum(1) if self.switches else 0)
        return z, prior - self.continuous(v[:, None], z)


@pytest.fixture(params=[False, True], ids=["alone", "with bits"])
def model(request):
    torch.manual_seed(0)
    return Decoder(request.param).double()


def within_errors(estimates, expected):
    return (
        (estimates.mean(0) - expected).abs() < 4.5 * estimates.std(0) / math.sqrt(len(estimates)) + 1e-12
    ).all()


def test_score_matching_has_an_unbiased_loss_and_gradient(model):
    assert "sampled by HMC" in str(hm.explain(model))
    v = torch.randn(4, 3).double().requires_grad_()
    (g,) = torch.autograd.grad(-model.logits(v)[1].logsumexp(1).sum(), v, create_graph=True)
    laplacian = sum(torch.autograd.grad(g[:, i].sum(), v, create_graph=True)[0][:, i] for i in range(3))

    def with_gradient(loss):
        return torch.cat(
            [
                loss.detach()[None],
                *(x.flatten() for x in torch.autograd.grad(loss, model.net[0].parameters())),
            ]
        )

    sm = hm.objective("sm", model)
    estimates = torch.stack([with_gradient(sm(model, v.detach().repeat(25, 1))) for _ in range(30)])
    assert within_errors(estimates, with_gradient((0.5 * g.square().sum(1) - laplacian).mean()))


def test_codes_samples_and_likelihood(model):
    v = torch.randn(3, 3).double()
    z, logits = (x.detach() for x in model.logits(v))
    assert within_errors(hm.encode(model, v[:1].expand(40, -1))[:, :2], logits[0].softmax(0) @ z)

    # Given z, v is normal about the network's output, with the mass π^(3/2).
    prior = (logits[0] + (v[0] - model.net(z)).square().sum(1)).detach()
    assert within_errors(hm.sample(model, 500, steps=100, seed=0).values, prior.softmax(0) @ model.net(z))
    found, log_z = (
        hm.log_likelihood(model, v.repeat(10, 1), temperatures=100),
        prior.logsumexp(0) + 1.5 * math.log(math.pi),
    )
    assert abs(found.log_z - log_z) < 4 * found.log_z_error
    assert found.bound and abs(found.log_likelihood + found.log_z - logits.logsumexp(1).mean()) < 0.15


def test_the_checks_pass_and_a_run_lowers_the_loss(model, tmp_path):
    report = hm.check(model, ["sm", "sml"])
    assert report, str(report)
    rows = torch.randn(200, 3).double() * 0.7 + 2
    history = hm.run(model, rows, tmp_path, "sm", epochs=25, lr=0.05, verbose=False).history
    assert history[-1].metrics["loss"] < -2 < history[0].metrics["loss"]
