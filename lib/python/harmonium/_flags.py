"""Keyword arguments as the library's options and flags."""

import os
from collections.abc import Mapping
from typing import Any

import torch

# These flags may be given with no value.
_SWITCHES = ("binarise", "whiten")


def spell(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    if isinstance(value, list | tuple):
        return ",".join(f'"{item}"' if "," in str(item) else spell(item) for item in value)
    if isinstance(value, Mapping):
        return ",".join(f"{name}={spell(item)}" for name, item in value.items())
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def options(given: Mapping[str, Any]) -> dict[str, str]:
    return {name: spell(value) for name, value in given.items()}


def flags(given: Mapping[str, Any]) -> list[str]:
    """lr=0.1 is --lr=0.1, and model_options={"hidden": 8} is --set model.hidden=8."""
    words = []
    for name, value in given.items():
        if value is None or (name in _SWITCHES and value is False):
            continue
        if name in ("model_options", "objective_options"):
            owner = name.removesuffix("_options")
            words += [f"--set={owner}.{option}={text}" for option, text in options(value).items()]
        elif name in _SWITCHES and value is True:
            words.append(f"--{name}")
        elif text := spell(value):
            words.append(f"--{name.replace('_', '-')}={text}")
    return words
