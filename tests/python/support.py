import itertools
from pathlib import Path

import harmonium as hm
import torch
from torch import nn

ROOT = Path(__file__).parents[2]


class Rbm(hm.Model):
    def __init__(self, d, k):
        super().__init__()
        self.visible("v", hm.binary(d))
        self.hidden("h", hm.binary(k))
        self.W = nn.Parameter(0.1 * torch.randn(d, k))
        self.visible_bias = nn.Parameter(torch.zeros(d))
        self.hidden_bias = nn.Parameter(torch.zeros(k))

    def energy(self, v, h):
        return -((v @ self.W + self.hidden_bias) * h["h"]).sum(1) - v @ self.visible_bias


class Custom(hm.Model):
    """In float64, from a function of (model, v, h, u), where u is v @ W."""

    def __init__(self, visible, hidden, function):
        super().__init__()
        self.visible("v", visible)
        if hidden is not None:
            self.hidden("h", hidden)
        self.W = nn.Parameter(0.5 * torch.randn(visible.width, 2, dtype=torch.float64))
        self.function = function

    def energy(self, v, h):
        return self.function(self, v, h.get("h"), v @ self.W)


def over_reals(term):
    return Custom(hm.real(3), None, lambda m, v, h, u: term(m, v, u) + 0.5 * v.square().sum(1))


def rows(count=4, width=3):
    return torch.randn(count, width, dtype=torch.float64)


def all_bits(width):
    return torch.tensor(list(itertools.product([0.0, 1.0], repeat=width)), dtype=torch.float64)


def enumerated_free_energy(model, v):
    """For two binary hidden units."""
    return -torch.stack([-model.energy(v, {"h": h.expand(len(v), -1)}) for h in all_bits(2)]).logsumexp(0)


def hyvarinen(free_energy, v, step=1e-3):
    """Score matching's loss from values of F alone."""
    centre, total = free_energy(v), 0
    for move in step * torch.eye(v.shape[1], dtype=v.dtype):
        up, down = free_energy(v + move), free_energy(v - move)
        total = total + 0.5 * ((up - down) / (2 * step)) ** 2 - (up + down - 2 * centre) / step**2
    return total.mean()


def loss_and_gradient(loss, model):
    gradients = torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)
    return torch.cat([loss.detach().view(1), *(gradient.flatten() for gradient in gradients)])
