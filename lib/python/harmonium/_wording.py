"""The library words its remedies for C++ and the command line. Here they get Python's names."""

import os
import re
import sys
import warnings

import torch

_PHRASES = [
    (
        r"Keep the very tensor that register_parameter returns:.*",
        "Read the parameter itself in energy(), and compute anything else from it there",
    ),
    (
        "pass it to register_parameter, or its module to register_module",
        "make it an nn.Parameter that is an attribute of the model, or put its module in an nn.ModuleList",
    ),
    (
        "which will not be saved with it; pass it to register_buffer",
        "which will not follow its type and device; pass it to self.register_buffer",
    ),
    (r"give --no-self-check, or set TrainOptions::self_check to false", "give self_check=False"),
    (r"Use --path general, or force_general_path\(\)", "Use model.force_general_path()"),
    (r"assume_smooth\(\), or --assume-smooth", "model.assume_smooth()"),
    (r"amax\(1, true\)", "amax(1, keepdim=True)"),
    ("and choose with torch::where", "choose with torch.where, and give a distribution validate_args=False"),
    (", or the functions of sampled.hpp", ""),
    ("NoGradGuard", "torch.no_grad"),
    (r"(?<=a |o )C\+\+", "Python"),
    ("LibTorch", "PyTorch"),
    (r"use the program that saved it", "construct it as it was when it was saved, and pass it as model="),
]
_SWITCHES = {
    *("assume-smooth", "augment", "binarise", "dequantise", "drop-missing", "grey", "ignore-gaps"),
    *("overwrite", "plain", "preprocessed", "resume", "spins", "standardise", "transpose"),
}
# A flag, perhaps with its value. One that starts with a quote or lies inside a word is the user's own text.
_FLAG = re.compile(
    r"(?<![^\s(])--(?P<name>[a-z][a-z0-9]*(?:-[a-z]+)*)"
    r"(?: (?:(?P<bare>\d+(?:\.\d+)?|[A-Z]+(?![=\w.]))"
    r"|(?P<word>[\w.]+=\w+|(?:yes|no|none|pca|gap|cpu|general|float64|table|FILE\.npy)\b|[,.](?=\s|$))))?"
)
_OPTION = re.compile(r"--set (model|objective)\.(\w+)(?:=(\w+))?")


def _keyword(flag: re.Match[str]) -> str:
    name, bare, word = flag.group("name", "bare", "word")
    keyword = name.removeprefix("no-").replace("-", "_")
    if name in _SWITCHES or name.startswith("no-"):
        return f"{keyword}={name in _SWITCHES}{flag.string[flag.end('name') : flag.end()]}"
    return f'{keyword}="{word}"' if word else f"{keyword}={bare or ''}"


def translated(message: bytes | str) -> str:
    text = message.decode(errors="replace") if isinstance(message, bytes) else message
    for phrase, replacement in _PHRASES:
        text = re.sub(phrase, replacement, text)
    text = _OPTION.sub(lambda option: f'{option[1]}_options={{"{option[2]}": {option[3] or "..."}}}', text)
    return _FLAG.sub(_keyword, text)


def warn(message: bytes | str) -> None:
    """At the first line of the stack that is the caller's own."""
    packages = tuple(os.path.dirname(file) + os.sep for file in (__file__, torch.__file__))
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(packages):
        frame, level = frame.f_back, level + 1
    warnings.warn(translated(message), stacklevel=level)
