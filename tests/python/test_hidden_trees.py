"""Discrete hidden units along chains and trees, against sums over all of their states."""

import harmonium as hm
import pytest
import torch
from torch import nn
from torch.nn.functional import one_hot, softplus
from torch.testing import assert_close

PARENTS = torch.tensor([0, 0, 1, 1, 2, 2, 6])
MASK = torch.zeros(8, 8).double().index_put((torch.arange(1, 8), PARENTS), torch.tensor(1.0).double())


def along(m, h):
    return (h[:, :-1] @ m.A[:3, :3] * h[:, 1:]).sum((1, 2))


def local(m, v, h):
    """Site t sees the columns 2t and 2t + 1."""
    return (v.unflatten(1, (4, 2)) @ m.A[4:6, :3] * h).sum((1, 2))


# The hidden blocks, the order, and the energy of 8 visible columns.
CHAIN = {"h": (hm.one_hot, 4, 3)}, "'h' along a chain of 4 units"
SPINS = {"h": (hm.spin, 8)}
CASES = {
    "local": (*CHAIN, lambda m, v, h: along(m, h["h"]) + local(m, v, h["h"])),
    "dense": (*CHAIN, lambda m, v, h: along(m, h["h"]) + (v @ m.W * h["h"].flatten(1)).sum(1)),
    "network": (*CHAIN, lambda m, v, h: along(m, h["h"]) + ((v @ m.W).tanh() * h["h"].flatten(1)).sum(1)),
    "gated transitions": (
        *CHAIN,
        lambda m, v, h: torch.einsum(
            "nti,ntj,nt,ij->n", h["h"][:, :-1], h["h"][:, 1:], v[:, :3], m.A[:3, :3]
        ),
    ),
    "a scale for each state": (
        *CHAIN,
        lambda m, v, h: (
            along(m, h["h"])
            + ((v.unflatten(1, (4, 2)) - h["h"] @ m.A[:3, 4:6]).square() / (h["h"] @ m.A[:3, 6:]).exp()).sum(
                (1, 2)
            )
        ),
    ),
    "logarithm of a table": (
        *CHAIN,
        lambda m, v, h: (
            local(m, v, h["h"])
            - (h["h"][:, :-1] @ m.A[:3, :3].softmax(1) * h["h"][:, 1:]).sum(2).log().sum(1)
        ),
    ),
    "steps between codes": (
        *CHAIN,
        lambda m, v, h: (
            (v[:, :6].unflatten(1, (3, 2)) - (h["h"] @ m.A[:3, :2]).diff(dim=1)).square().sum((1, 2))
        ),
    ),
    "parents": (
        SPINS,
        "'h' along a tree of 8 units",
        lambda m, v, h: (h["h"][:, 1:] * h["h"][:, m.parents]) @ m.A[0, 1:] + (v * h["h"].flip(1)) @ m.A[1],
    ),
    "mask": (
        SPINS,
        "'h' along a tree of 8 units",
        lambda m, v, h: (
            (h["h"] @ (m.A * (m.mask + m.mask.T)) + (v + v.roll(3, 1)) * m.W[0, :8]) * h["h"]
        ).sum(1),
    ),
    "any function of neighbours": (
        {"h": (hm.binary, 8)},
        "'h' along a chain of 8 units",
        lambda m, v, h: softplus(h["h"][:, 1:] * v[:, 1:] - m.A[0, 1:] * h["h"][:, :-1]).sum(1),
    ),
    "two chains and a loner": (
        {"h": (hm.binary, 13)},
        "'h' along 2 chains of 12 units in all",
        lambda m, v, h: (
            (h["h"][:, :12].unflatten(1, (2, 6)).diff().abs() @ m.A[0, :5]).sum(1)
            + (v @ m.W[:, :12] * h["h"][:, 1:]).sum(1)
        ),
    ),
    "blocks of several kinds": (
        {"h": (hm.one_hot, 3, 3), "g": (hm.at_most_one, 3, 3), "s": (hm.spin, 2)},
        "'h' and 'g' and 's' along a tree of 8 units",
        lambda m, v, h: (
            along(m, h["h"])
            + (h["h"] @ m.A[3:6, :3] * h["g"]).sum((1, 2))
            + (h["g"][:, :2, 1] * h["s"] * v[:, 6:]).sum(1)
            + (v[:, :3] * (h["g"] @ m.A[7, :3])).sum(1)
        ),
    ),
}
VISIBLE = {
    "bits": [hm.binary(8)],
    "one-hot": [hm.one_hot(2, 4)],
    "mixed": [hm.spin(3), hm.one_hot(1, 3), hm.counts_up_to(2, 3)],
    "real": [hm.real(8)],
}


class Tree(hm.Model):
    def __init__(self, case, visible):
        super().__init__()
        torch.manual_seed(0)
        self.blocks, self.order, self.terms = CASES[case]
        for i, units in enumerate(VISIBLE[visible]):
            self.visible(f"v{i}", units)
        for name, (support, *sizes) in self.blocks.items():
            self.hidden(name, support(*sizes))
        self.A, self.W = nn.Parameter(torch.randn(8, 8)), nn.Parameter(0.5 * torch.randn(8, 12))
        self.register_buffer("parents", PARENTS)
        self.register_buffer("mask", MASK)
        self.double()

    def energy(self, v, h):
        return self.terms(self, v, h) + 0.5 * v.square().sum(1) + 0.1 * v[:, 0] * v[:, 5]

    def states(self):
        by_block = []
        for support, count, *states in self.blocks.values():
            choices = states[0] + (support is hm.at_most_one) if states else 2
            codes = torch.cartesian_prod(*[torch.arange(choices)] * count)
            values = (
                one_hot(codes)[..., -states[0] :]
                if states
                else 2 * codes - 1
                if support is hm.spin
                else codes
            )
            by_block.append(values.double())
        picks = torch.cartesian_prod(*[torch.arange(len(x)) for x in by_block]).view(-1, len(by_block))
        return {name: x[pick] for name, x, pick in zip(self.blocks, by_block, picks.T, strict=True)}

    def log_masses(self, v):
        h = self.states()
        return -torch.stack([self.energy(row.expand(len(h["h"]), -1), h) for row in v])


def rows_of(visible, count):
    bits = torch.randint(2, (count, 8)).double()
    if visible == "one-hot":
        return one_hot(torch.randint(4, (count, 2)), 4).flatten(1).double()
    if visible == "mixed":
        codes = torch.randint(3, (count, 3))
        return torch.cat([2 * bits[:, :3] - 1, one_hot(codes[:, 0], 3), codes[:, 1:]], 1)
    return bits if visible == "bits" else torch.randn(count, 8).double()


def moved(visible, v, column):
    x = v.clone()
    site = range(column // 4 * 4, column // 4 * 4 + 4) if visible == "one-hot" else range(3, 6)
    if visible == "one-hot" or (visible == "mixed" and column in site):
        x[:, site] = 0
        x[:, column] = 1
    else:
        x[:, column] = (
            1 - v[:, column] if visible == "bits" else -v[:, column] if column < 3 else v[:, column] + 1
        )
    return x


def assert_same_with_gradients(model, actual, expected):
    direction = torch.randn_like(actual)
    ours, theirs = (
        [x, *torch.autograd.grad(x, [model.A, model.W], direction, retain_graph=True, materialize_grads=True)]
        for x in (actual, expected + 0 * model.A.sum())
    )
    assert_close(ours, theirs, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("case", CASES)
def test_flips_and_steps_agree_with_enumeration(case):
    for visible in ["bits", "one-hot", "mixed"]:
        model = Tree(case, visible)
        explanation = hm.explain(model)
        assert explanation.order == model.order
        assert explanation.routes["flip_differences"].path == "fast"
        v = rows_of(visible, 3)
        energies = [-model.log_masses(x).logsumexp(1) for x in [v, *(moved(visible, v, j) for j in range(8))]]
        expected = torch.stack(energies[1:], 1) - energies[0][:, None]
        for general in [False, True]:
            model.force_general_path(general)
            actual = hm.flip_differences(model, v)
            if visible == "mixed":
                counts = v[:, 6:]
                steps = hm.count_differences(model, v, 1)[:, 6:] - ((counts + 1) / (3 - counts)).log()
                actual = torch.cat([actual[:, :6], steps], 1)
            assert_same_with_gradients(model, actual, expected)


@pytest.mark.parametrize("case", CASES)
def test_the_posterior_and_the_three_terms_agree_with_enumeration(case):
    model = Tree(case, "real")
    assert hm.explain(model).routes["score_terms"].path == "fast"
    v, h = rows_of("real", 2), model.states()
    flat = torch.cat([x.flatten(1) for x in h.values()], 1)
    masses = model.log_masses(v)
    p = masses.softmax(1)
    x = v.repeat_interleave(len(flat), 0).requires_grad_()
    energies = model.energy(x, {name: torch.cat([states, states]) for name, states in h.items()})
    (g,) = torch.autograd.grad(energies.sum(), x, create_graph=True)
    bends = sum(torch.autograd.grad(g[:, i].sum(), x, create_graph=True)[0][:, i] for i in range(8))
    g, bends = g.view(2, -1, 8), bends.view(2, -1)
    mean = (p[..., None] * g).sum(1)
    variance = (p * (g - mean[:, None]).square().sum(2)).sum(1)
    expected = torch.stack([0.5 * mean.square().sum(1), variance, (p * bends).sum(1), -masses.logsumexp(1)])
    for general in [False, True]:
        model.force_general_path(general)
        assert_same_with_gradients(model, torch.stack([*hm.score_terms(model, v), model(v)]), expected)
        assert_same_with_gradients(model, hm.hidden_given(model, v).mean(), p @ flat)

    model.force_general_path(False)
    with torch.no_grad():
        draws = hm.hidden_given(model, v[:1].expand(20_000, -1)).sample()
        products = (flat[:, :, None] * flat[:, None]).flatten(1)
        means = p[0] @ products
        errors = ((p[0] @ products.square() - means.square()).clamp_min(1e-4) / len(draws)).sqrt()
        assert ((draws.T @ draws / len(draws)).flatten() - means).abs().div(errors).max() < 4.5


@pytest.mark.parametrize(("case", "visible"), [("network", "bits"), ("gated transitions", "real")])
def test_the_check_passes(case, visible):
    model = Tree(case, visible)
    assert hm.check(model)


def test_likelihoods_samples_and_conditionals_agree_with_enumeration():
    model, states = Tree("dense", "bits"), torch.cartesian_prod(*[torch.tensor([0.0, 1.0]).double()] * 8)
    log_masses = model.log_masses(states).logsumexp(1).detach()
    p = log_masses.softmax(0)
    found = hm.log_likelihood(model, states, method="ais")
    assert abs(found.log_z - log_masses.logsumexp(0)) < 4 * found.log_z_error < 0.2
    means = p @ states
    drawn = hm.sample(model, 2000, steps=100).values.double().mean(0)
    assert ((drawn - means).abs() < 4.5 * (means * (1 - means) / 2000).sqrt()).all()
    given = torch.tensor([[1.0, 0.0, *[torch.nan] * 6]]).double()
    agreeing = p * (states[:, :2] == given[:, :2]).all(1)
    assert_close(hm.condition_on(model, given).mean[0], agreeing @ states / agreeing.sum())


def test_flips_past_the_range_of_probabilities_go_through_logarithms():
    model = Tree("dense", "bits")
    model.W.data *= 500
    v = rows_of("bits", 3)
    energies = [-model.log_masses(x).logsumexp(1) for x in [v, *(moved("bits", v, j) for j in range(8))]]
    assert_same_with_gradients(
        model, hm.flip_differences(model, v), torch.stack(energies[1:], 1) - energies[0][:, None]
    )


class Markov(hm.Model):
    """States that can only move on, as a large penalty says, with sharp emissions."""

    def __init__(self, length):
        super().__init__()
        self.visible("v", hm.real(length))
        self.hidden("h", hm.one_hot(length, 4))
        self.means = nn.Parameter(torch.tensor([-3.0, -1, 1, 3]))
        self.register_buffer("costs", 1e4 * torch.ones(4, 4).tril(-1) + torch.ones(4, 4).triu(1))

    def energy(self, v, h):
        transitions = (h["h"][:, :-1] @ self.costs * h["h"][:, 1:]).sum((1, 2))
        return transitions + 8 * (v - h["h"] @ self.means).square().sum(1)


def test_a_long_chain_keeps_its_digits_in_float32():
    torch.manual_seed(0)
    model = Markov(600)
    v = torch.linspace(-4, 4, 600) + torch.randn(3, 600)
    means = model.means.double()
    unary = -8 * (v.double()[..., None] - means).square()
    forward = unary[:, 0]
    for t in range(1, 600):
        forward = unary[:, t] + (forward[:, :, None] - model.costs).logsumexp(1)
    mass = forward.logsumexp(1)
    assert_close(model(v).double(), -mass, rtol=1e-6, atol=0)
    marginals = torch.autograd.grad(mass.sum(), unary)[0].flatten(1)
    assert_close(hm.hidden_given(model, v).mean().double(), marginals, rtol=0, atol=2e-4)


def test_a_cycle_or_a_term_of_three_units_is_no_tree():
    for term in [
        lambda m, v, h: h[:, 0] * h[:, -1] * (v[:, 0] - 9).relu(),
        lambda m, v, h: h[:, 3] * h[:, 4] * h[:, 5] * v[:, 0],
        lambda m, v, h: (h[:, 3:6] @ m.A[0, :3]).tanh(),
    ]:
        model = Tree("any function of neighbours", "real")
        model.terms = lambda m, v, h, term=term: (
            (h["h"][:, 1:] * h["h"][:, :-1]) @ m.A[0, 1:] + term(m, v, h["h"])
        )
        assert hm.explain(model).order == "'h' over 256 states"
