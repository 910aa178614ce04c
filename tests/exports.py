"""Helpers for the tests of ONNX exports."""

import numpy as np
import pytest
import stored

import seqsmith

LINES = ["a b c d", "b c", "d a b c a", "c"] * 5
FRAMES = [np.eye(4)[np.arange(length) % 4] for length in (5, 9, 7)]


def recorded(name):
    records = stored.records(stored.FOLDERS[name])
    return [one["input"] for one in records], [
        one.get("example", (one["input"], one["output"])) for one in records
    ]


def assert_alike(found, wanted):
    """Equal, but for rounding."""
    if isinstance(wanted, dict):
        assert found.keys() == wanted.keys()
        found, wanted = [found[key] for key in wanted], list(wanted.values())
    if isinstance(wanted, list | tuple):
        for pair in zip(found, wanted, strict=True):
            assert_alike(*pair)
    else:
        assert found == (pytest.approx(wanted, abs=2e-4, rel=2e-4) if isinstance(wanted, float) else wanted)


def exported(model, out, **options):
    model.export("onnx", out, **options)
    return seqsmith.load(out)
