"""Random histories of what people do around a loss, held against plain autograd on a brute-force loss.

Two worlds go through each history. One gets its losses from Harmonium, and the other from a single call of
the energy on all the states that the loss needs. `./run histories` runs this file.
"""

import copy
import itertools
import os
import random
import sys
import warnings
from collections import Counter

import harmonium as hm
import torch
from harmonium import _native
from torch import nn
from torch.func import functional_call


class Softplus(torch.autograd.Function):
    """Its backward pass reads a setting and its own result, and differs from autograd's at 0."""

    @staticmethod
    def forward(context, x, sharpness):
        y = x.relu() + (-sharpness * x.abs()).exp().log1p() / sharpness
        context.sharpness = sharpness
        context.save_for_backward(y)
        return y

    @staticmethod
    def backward(context, upstream):
        return -upstream * (-context.sharpness * context.saved_tensors[0]).expm1(), None


class Network(hm.Model):
    """`traits` say which of the things that can change it reads."""

    def __init__(self, units, d, k, hidden, traits):
        super().__init__()
        self.visible("v", getattr(hm, units)(d))
        if hidden:
            self.hidden("h", hm.binary(2))
        self.first, self.last = nn.Linear(d, k), nn.Linear(k, 2)
        if "spectral norm" in traits:
            nn.utils.parametrizations.spectral_norm(self.first)
        self.register_buffer("gain", torch.ones(k))
        self.beta, self.traits, self.outside = 1.0, traits, None
        self.masks, self.given_mask = {}, None

    def energy(self, v, h):
        u = self.first(v) * self.gain
        if "outside" in self.traits:
            u = u + self.outside.to(u.dtype)
        if "custom" in self.traits:
            u = Softplus.apply(u, self.beta)
        elif "shallow" not in self.traits:
            u = u.tanh()
        if "dropout" in self.traits and self.training:
            u = u * self.mask_for(u)
        out = self.beta * self.last(u)
        return (out * h["h"] if h else out.cos()).sum(1) + 0.5 * v.square().sum(1)

    def mask_for(self, u):
        if self.given_mask is not None:
            return self.given_mask.repeat(len(u) // len(self.given_mask), 1)
        self.masks[len(u)] = nn.functional.dropout(torch.ones_like(u), 0.3)
        return self.masks[len(u)]


class PlainRbm(nn.Module):
    """The built-in `rbm`, or with `log_sigma` the built-in `grbm`."""

    def __init__(self, built_in):
        super().__init__()
        for name, parameter in built_in.named_parameters():
            self.register_parameter(name, nn.Parameter(parameter.detach().clone()))

    def energy(self, v, h):
        if hasattr(self, "log_sigma"):
            sigma = self.log_sigma.exp()
            rest, v = 0.5 * ((v - self.visible_bias) / sigma).square().sum(1), v / sigma
        else:
            rest = -v @ self.visible_bias
        return rest - ((v @ self.W + self.hidden_bias) * h["h"]).sum(1)


def bits(width, like):
    return torch.tensor(list(itertools.product([0.0, 1.0], repeat=width))).to(like)


def brute_loss(name, energy, v, hidden):
    """With one call of the energy, on copies of the batch."""
    rows, d = v.shape
    h = bits(2, v) if hidden else v.new_zeros(1, 0)
    x = v[None]
    if name in ("pl", "rm"):
        x = torch.cat([x, (x - torch.eye(d).to(v)[:, None]).abs()])
    elif name == "ml":
        x = torch.cat([x, bits(d, v)[:, None].expand(-1, rows, -1)])
    x = x.clone().requires_grad_(name in ("sm", "score", "contraction"))
    blocks = {"h": h.repeat_interleave(len(x) * rows, 0)} if hidden else {}
    joint = energy(x.flatten(0, 1).repeat(len(h), 1), blocks).view(len(h), -1, rows)
    free = -(-joint).logsumexp(0)

    def slope(value):
        return torch.autograd.grad(value.sum(), x, create_graph=True)[0][0]

    if name in ("pl", "rm"):
        log_u = free[1:] - free[0]
        return (nn.functional.softplus(-log_u) if name == "pl" else (-log_u).sigmoid().square()).sum(0).mean()
    if name == "ml":
        return free[0].mean() + (-free[1:, 0]).logsumexp(0)
    if name == "contraction":
        codes = (-joint[:, 0]).softmax(0).T @ h
        return sum(slope(code).square().sum(1) for code in codes.T).mean()
    if name == "free energy":
        return free.mean()
    gradient = slope(free)
    loss = 0.5 * gradient.square().sum(1)
    return (loss - sum(slope(gradient[:, i])[:, i] for i in range(d)) if name == "sm" else loss).mean()


def derived_loss(name, model, v):
    if name == "contraction":
        return hm.contraction(model, v).mean()
    if name == "score":
        return 0.5 * hm.score(model, v).square().sum(1).mean()
    return model(v).mean() if name == "free energy" else hm.objective(name, model)(model, v)


class World(nn.Module):
    """A model, and an encoder that it does not own."""

    def __init__(self, model, k):
        super().__init__()
        self.model, self.encoder = model, nn.Linear(2, k)

    def forward(self, loss_of):
        self.model.outside = self.encoder(torch.ones(2).to(self.encoder.weight)).sin()
        return loss_of(self.model)


class History:
    def __init__(self, seed):
        self.pick = random.Random(seed)
        torch.manual_seed(seed)
        pick, self.log = self.pick, []
        self.units = pick.choice(["binary", "real"])
        real_size = self.units == "binary" and pick.random() < 0.05
        self.rows, self.d, k = (
            (400, 24, 200) if real_size else (pick.choice([4, 9, 30]), pick.randint(2, 4), 6)
        )
        self.traits = {
            trait
            for trait in ("dropout", "outside", "custom", "spectral norm", "shallow")
            if pick.random() < 0.3
        }
        self.built_in = not real_size and pick.random() < 0.2
        self.hidden = self.built_in or (not real_size and pick.random() < 0.6)
        if self.built_in:
            self.traits = set()
            options = {"min_sigma": 0} if self.units == "real" else {}
            model = hm.model("grbm" if options else "rbm", columns=self.d, hidden=2, **options)
            for parameter in model.parameters():
                nn.init.normal_(parameter, 0, 0.4)
        else:
            model = Network(self.units, self.d, k, self.hidden, self.traits)
        model.force_general_path(pick.random() < 0.4)
        self.ours = World(model, k)
        self.plain = copy.deepcopy(self.ours)
        if self.built_in:
            self.plain.model = PlainRbm(model)
        self.type = torch.float64
        self.ours.double(), self.plain.double()
        self.optimiser = torch.optim.SGD(self.ours.parameters(), lr=0.02)
        self.pending = []
        self.log.append(
            f"{self.units} {self.rows} x {self.d}, {self.traits}, built in: {self.built_in}, {model._paths}"
        )

    def batch(self):
        v = torch.randn(self.rows, self.d, dtype=self.type)
        return (v > 0).to(v) if self.units == "binary" else v

    def losses(self, swapped):
        names = ["free energy", *(["pl", "pl", "rm"] if self.units == "binary" else ["sm", "sm", "score"])]
        names += ["contraction"] if self.hidden else []
        if self.units == "binary" and self.d < 5 and not ("dropout" in self.traits and self.ours.training):
            names.append("ml")
        name, v = self.pick.choice(names), self.batch()
        self.log.append(name)

        def call(world, loss_of):
            if not swapped:
                return world(loss_of)
            return functional_call(
                world, {key: 1.3 * value + 0.1 for key, value in world.named_parameters()}, (loss_of,)
            )

        ours = call(self.ours, lambda model: derived_loss(name, model, v))
        self.plain.model.given_mask = getattr(self.ours.model, "masks", {}).get(self.rows)
        # With copies of what it saves, plain autograd gives the gradient of what ran even after a write.
        with (
            torch.autograd.graph.saved_tensors_hooks(lambda x: x.detach().clone(), lambda x: x),
            torch.enable_grad(),
        ):
            plain = call(self.plain, lambda model: brute_loss(name, model.energy, v, self.hidden))
        self.require_close(ours, plain, "the loss")
        return ours, plain

    def require_close(self, ours, plain, what):
        tolerance = 3e-3 if torch.float32 in (ours.dtype, plain.dtype, self.type) else 1e-8
        error = (ours - plain).abs().max().item()
        assert error <= tolerance * (1 + plain.abs().max().item()), f"{what} is off by {error}"

    def excuse(self, cause):
        for entry in self.pending:
            entry["excuses"].add(cause)

    def loss(self, swapped=False):
        ours, plain = self.losses(swapped)
        self.pending.append({"ours": ours, "plain": plain, "excuses": set()})

    def functional_call(self):
        self.loss(swapped=True)

    def add_two(self):
        if len(self.pending) > 1:
            first, second = self.pending.pop(), self.pending[-1]
            second.update({key: first[key] + 0.5 * second[key] for key in ("ours", "plain")})
            second["excuses"] |= first["excuses"]

    def change_member(self):
        self.ours.model.beta = self.plain.model.beta = self.pick.choice([0.6, 1.0, 1.8])

    def change_buffer(self):
        if self.built_in:
            return
        value, in_place = self.pick.uniform(0.5, 1.5), self.pick.random() < 0.5
        for model in (self.ours.model, self.plain.model):
            model.gain = model.gain.fill_(value) if in_place else torch.full_like(model.gain, value)
        if in_place:
            self.excuse("modified by an inplace operation")

    def switch_mode(self):
        self.plain.train(self.ours.train(not self.ours.training).training)

    def cast(self):
        self.type = torch.float32 if self.type == torch.float64 else torch.float64
        self.ours.to(self.type), self.plain.to(self.type)
        self.align()
        self.excuse("")  # PyTorch's own saved tensors then have the wrong type, in any of many ways.

    def align(self):
        """Rounding must not add up along a history."""
        self.plain.load_state_dict(self.ours.state_dict())

    def copy(self):
        if not self.pending:
            self.ours.model.outside = self.plain.model.outside = None
            self.ours, self.optimiser = copy.deepcopy((self.ours, self.optimiser))

    def validate(self):
        with torch.no_grad():
            self.losses(swapped=False)

    def inspect(self):
        self.ours.model.outside = torch.zeros((), dtype=self.type)
        hm.explain(self.ours.model) if self.pick.random() < 0.3 else hm.is_exact(self.ours.model)

    def step(self):
        before = [parameter.detach().clone() for parameter in self.ours.parameters()]
        for parameter in self.ours.parameters():
            parameter.grad = torch.ones_like(parameter)
        self.optimiser.step()
        for parameter, earlier in zip(self.ours.parameters(), before, strict=True):
            self.require_close(parameter, earlier - 0.02, "a step of the optimiser")
        self.align()
        self.excuse("modified by an inplace operation")

    def backward(self):
        if not self.pending:
            return
        entry = self.pending[self.pick.randrange(len(self.pending))]
        self.ours.zero_grad(), self.plain.zero_grad()
        keeps = self.pick.random() < 0.3
        try:
            entry["ours"].backward(retain_graph=keeps)
        except RuntimeError as error:
            assert any(cause in str(error) for cause in entry["excuses"]), f"it raises: {error}"
            outcome = "raised as PyTorch does"
        else:
            entry["plain"].backward(retain_graph=True)
            theirs = dict(self.plain.named_parameters())
            for name, parameter in self.ours.named_parameters():
                ours, plain = (
                    torch.zeros(()) if x.grad is None else x.grad for x in (parameter, theirs[name])
                )
                self.require_close(
                    ours.float() if "" in entry["excuses"] else ours, plain, f"the gradient of {name}"
                )
            outcome = "agreed"
        self.ours.zero_grad(), self.plain.zero_grad()
        if not keeps:
            entry["excuses"].add("a second time")
            if self.pick.random() < 0.8:
                self.pending = [other for other in self.pending if other is not entry]
        return outcome

    def run(self):
        actions = ["loss"] * 3 + ["backward"] * 2 + ["change_member"] * 2
        actions += ["functional_call", "add_two", "change_buffer", "switch_mode", "cast", "copy"]
        actions += ["validate", "inspect", "step"]
        chosen = self.pick.choices(actions, k=self.pick.randint(2, 7))
        chosen.insert(self.pick.randrange(3), self.pick.choice(["loss", "loss", "functional_call"]))
        outcomes = Counter()
        for action in [*chosen, "backward", "backward"]:
            self.log.append(action)
            outcomes[getattr(self, action)()] += 1
        del outcomes[None]
        return outcomes


def try_history(seed):
    history = History(seed)
    forced = {
        name
        for name in _native.threshold_names()
        if history.pick.random() < (0.7 if name == "least_chunks" else 0.2)
    }
    try:
        return _native.with_forced_thresholds(forced, history.run)
    except Exception as error:
        error.add_note(f"history {seed}: {'; '.join(history.log)}; forced: {sorted(forced)}")
        raise


def main():
    warnings.simplefilter("error")
    first, total, failures = int(os.environ.get("FIRST_HISTORY", "0")), Counter(), 0
    for seed in range(first, first + int(sys.argv[1])):
        try:
            total += try_history(seed)
        except Exception as error:
            failures += 1
            print(type(error).__name__, error, *error.__notes__, sep="\n  ", flush=True)
    print(f"{sys.argv[1]} histories, {failures} failed; backward passes: {dict(total)}")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
