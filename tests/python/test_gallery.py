"""The gallery's energies, and other spellings of their operations, against brute force."""

import itertools
import re
import sys
from pathlib import Path
from unittest import mock

import harmonium as hm
import pytest
import torch
from torch import fft
from torch.testing import assert_close

sys.path.insert(0, str(Path(__file__).parents[2] / "experiments/examples/gallery"))

import assorted  # noqa: E402
import continuous  # noqa: E402, F401
import discrete  # noqa: E402
from entry import GALLERY, Entry, weights  # noqa: E402


def plain_free_energy(model, v):
    """By PyTorch alone. Any hidden units are one block of bits, whose count is the last argument."""
    if not hm.explain(model).hidden_families:
        return model.energy(v, {})
    states = torch.tensor(list(itertools.product([0.0, 1.0], repeat=model.small[-1])), dtype=v.dtype)
    return -torch.stack([-model.energy(v, {"h": h.expand(len(v), -1)}) for h in states]).logsumexp(0)


def score_matching(model, v):
    """The Laplacian is a difference of scores, since some of PyTorch's third derivatives are wrong."""

    def slope(x):
        x = x.clone().requires_grad_()
        return torch.autograd.grad(plain_free_energy(model, x).sum(), x, create_graph=True)[0]

    steps = 1e-5 * torch.eye(v.shape[1], dtype=v.dtype)
    laplacian = sum((slope(v + e) - slope(v - e))[:, i] / 2e-5 for i, e in enumerate(steps))
    return 0.5 * slope(v).square().sum(1) - laplacian


def moves(model, v):
    """The library's and the true changes in F when each modelled unit moves."""
    counts = isinstance(model, discrete.ConwayMaxwellPoisson)
    masks = torch.eye(v.shape[1], dtype=torch.bool)
    moved = [torch.where(mask, v + 1 if counts else 1 + v.min() - v, v) for mask in masks]
    if isinstance(model, assorted.SentenceField):
        units = torch.arange(v.shape[1]) // len(model.embedding)
        moved = [torch.where(units == unit, mask, v) for unit, mask in zip(units, masks, strict=True)]
    changes = (
        torch.stack([plain_free_energy(model, x) for x in moved], 1) - plain_free_energy(model, v)[:, None]
    )
    if isinstance(model, discrete.GatedRbm | assorted.RnnRbm):
        loss = torch.nn.functional.softplus(-changes[:, : model.small[0]]).sum(1).mean()
        assert_same_with_gradients(
            model, hm.objective("pl", model)(model, v), loss
        )  # It leaves the context alone.
    if not counts:
        return hm.flip_differences(model, v), changes
    return hm.count_differences(model, v, 1), changes + ((v + 1) / (20 - v)).log()  # the binomial measure


def assert_same_with_gradients(model, actual, expected):
    assert_close(actual, expected, rtol=1e-5, atol=1e-6)
    direction, parameters = torch.randn_like(actual), list(model.parameters())
    ours, theirs = (
        torch.autograd.grad(x, parameters, direction, retain_graph=True, materialize_grads=True)
        for x in (actual, expected)
    )
    assert_close(ours, theirs, rtol=1e-5, atol=1e-5)


def check_score_matching(model):
    v = model.rows(5).double()
    error, variance, curvature = hm.score_terms(model.double(), v)
    with mock.patch("torch.cdist", lambda a, b: (a[:, None] - b).norm(dim=2)):  # It has one derivative only.
        expected = score_matching(model, v)
    assert_same_with_gradients(model, error + variance - curvature, expected)


@pytest.mark.parametrize("kind", GALLERY, ids=lambda kind: kind.__name__)
def test_an_entry_agrees_with_brute_force(kind):
    torch.manual_seed(0)
    model = kind(*kind.small).double()
    if kind.objective == "sm":
        check_score_matching(model)
    else:
        assert_same_with_gradients(model, *moves(model, model.rows(5).double()))


@pytest.mark.parametrize("kind", GALLERY, ids=lambda kind: kind.__name__)
def test_the_paths_agree_at_a_size_that_takes_the_kernels(kind):
    model = kind(*(2 * size for size in kind.small)).double()
    v, objective = model.rows(37).double(), hm.objective(kind.objective, model)
    fast = objective(model, v)
    model.force_general_path()
    assert_same_with_gradients(model, fast, objective(model, v))


def test_the_gallerys_page_runs_and_lists_every_entry(capsys):
    page = (Path(__file__).parents[2] / "docs/results/gallery.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    assert f"```\n{capsys.readouterr().out}```" in page
    assert all(f"| {kind.__doc__.replace('; ', ' | ')} |" in page for kind in GALLERY)


SPECTRA = {
    "fft": lambda x, a: a * fft.fft(x).abs() ** 2,
    "fftn and parts": lambda x, a: a * (lambda z: z.real**2 + z.imag.square())(fft.fftn(x, dim=(1, 2))),
    "rfft2": lambda x, a: fft.rfft2(a * x, norm="forward").abs().square(),
    "ifft along the height": lambda x, a: a * fft.ifft(x, dim=1, norm="ortho").abs() ** 4,
    "a real filter": lambda x, a: fft.irfft(fft.rfft(x) * a[:, :3], n=4).cos(),
    "a convolution": lambda x, a: fft.irfft2(fft.rfft2(x.mT) * fft.rfft2(a.mT), s=(4, 3)).tanh(),
    "padding": lambda x, a: fft.rfft(a * x, n=7).abs() ** 2,
}


class Spectral(Entry):
    def __init__(self, spelling):
        super().__init__()
        self.declare(hm.real, 12)
        self.a, self.spelling = weights(3, 4), spelling

    def energy(self, v, h):
        return SPECTRA[self.spelling](v.view(-1, 3, 4), self.a).sum((1, 2)) + v.pow(4).sum(1)


@pytest.mark.parametrize("spelling", SPECTRA)
def test_a_fourier_transform_is_a_linear_map(spelling):
    torch.manual_seed(0)
    model = Spectral(spelling)
    check_score_matching(model)
    route = hm.explain(model).routes["score_terms"]
    assert route.path == "fast", route


def test_a_write_to_a_part_of_a_spectrum_is_seen():
    class Written(Spectral):
        def energy(self, v, h):
            z = fft.fft(v * self.a.flatten())
            z.real.mul_(2)
            return (z.abs() ** 2).sum(1)

    model = Written("")
    v = model.rows(3)
    assert_close(hm.free_energy(model, v), model.energy(v, {}))
