"""Holds each NAME.py in a folder against the values in NAME.safetensors, and prints the errors."""

import json
import runpy
import sys
from pathlib import Path

try:
    import torch
    from safetensors.torch import load_file
except ImportError:
    sys.exit(77)


def results(module, arrays, p):
    v = arrays["test/v"]
    calls = {
        "free_energy": lambda: module["free_energy"](v, p),
        "encode": lambda: module["encode"](v, p),
        "decode": lambda: module["decode"](arrays["test/h"], p),
        "score_terms": lambda: torch.stack(module["score_terms"](v, p), 1),
    }
    for name, call in calls.items():
        if f"expected/{name}" in arrays:
            yield name, call, arrays[f"expected/{name}"]


def error_of(call, expected):
    try:
        with torch.no_grad():
            actual = call()
    except NotImplementedError:
        return "not implemented"
    except Exception as error:
        return repr(error)
    if actual.shape != expected.shape or not actual.isfinite().all():
        return f"shape {list(actual.shape)} for {list(expected.shape)}, or not finite"
    return ((actual - expected).abs().max() / expected.abs().max().clamp_min(1)).item()


def main():
    errors = {}
    for file in sorted(Path(sys.argv[1]).glob("*.py")):
        module, arrays = runpy.run_path(str(file)), load_file(file.with_suffix(".safetensors"))
        p = {name: array for name, array in arrays.items() if not name.startswith(("test/", "expected/"))}
        for name, call, expected in results(module, arrays, p):
            errors[f"{file.stem} {name}"] = error_of(call, expected)
    print(json.dumps(errors))


main()
