"""Refuses, before the binding is loaded, a PyTorch that it was not built against."""

import json
from pathlib import Path

import torch

_built: dict[str, str] = json.loads(Path(__file__).with_name("built.json").read_text())
__version__ = _built["harmonium"]

if torch.__version__.split(".")[:2] != _built["torch"].split("."):
    raise ImportError(
        f"this Harmonium was built against PyTorch {_built['torch']}, but {torch.__version__} is installed. "
        "Install that PyTorch, or build Harmonium again with pip install --force-reinstall --no-deps "
        "--no-cache-dir"
    )
