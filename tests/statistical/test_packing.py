"""Arrays that are stored in fewer bytes."""

import numpy as np
import pytest

from seqsmith.statistical.packing import pack, rounded, unpack


def test_packing_loses_nothing_and_saves_space():
    random, rows = np.random.default_rng(0), 40_000
    scores = random.normal(-5, 3, (rows, 4)).astype(np.float32)
    scores[0] = -np.inf, 1e6, -1e-9, 0
    arrays = {
        "exact": (scores, 1),
        "rounded": (rounded(scores[1:]), 2),
        "recurring": (scores[random.integers(0, 300, rows)], 7),
        "words": (random.integers(0, 60_000, rows, np.int32), 2),
        "signed": (random.integers(-9, 10**6, rows), 2),
        "links": (random.integers(0, 32, rows, np.uint16) * 32, 1.9),
        "few": (np.arange(5), 1),
    }
    for name, (array, saving) in arrays.items():
        packed = pack({name: array})
        (back,) = unpack(packed).values()
        assert back.dtype == array.dtype and np.array_equal(back, array), name
        assert sum(part.nbytes for part in packed.values()) * saving <= array.nbytes, name
    assert rounded(scores) == pytest.approx(scores, rel=1e-3, abs=1e-6)
