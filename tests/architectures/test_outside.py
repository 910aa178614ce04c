"""An architecture in one file outside the package works wherever the built-in ones do."""

import importlib
from pathlib import Path

import numpy as np
import pytest
import toy

import seqsmith

ENTRY_POINTS = """
[seqsmith.encoders]
mingru = outside:MinGRUEncoder
no-encoder = outside:MinGRU

[seqsmith.decoders]
mingru = outside:MinGRUDecoder

[seqsmith.architectures]
minimal = outside:PRESET
no-preset = outside:MinGRU
"""
SETTINGS = toy.TINY | {"model.dropout": 0.0, "training.validate_every": 1000}


@pytest.fixture
def outside(own_registries, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module("outside")


@pytest.fixture
def registered(outside):
    seqsmith.register_encoder("mingru", outside.MinGRUEncoder)
    seqsmith.register_decoder("mingru", outside.MinGRUDecoder)
    seqsmith.register_architecture("minimal", outside.PRESET)


@pytest.fixture
def installed(outside, tmp_path, monkeypatch):
    """The metadata that installing the file as a package would leave."""
    metadata = tmp_path / "site" / "outside-1.0.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(metadata.parent)


@pytest.fixture(params=["registered", "installed"])
def available(request):
    request.getfixturevalue(request.param)


def test_it_trains_and_is_loaded_and_inspected(available, outside, tmp_path):
    toy.train(tmp_path / "model", SETTINGS, arch="minimal", steps=200)
    model = seqsmith.load(tmp_path / "model")
    assert type(model.network.encoder) is outside.MinGRUEncoder
    assert type(model.network.decoder) is outside.MinGRUDecoder
    assert model.network.encoder.positions.table.num_embeddings == outside.PRESET["encoder.longest"]
    assert model.evaluate(toy.VALID)["exact_match"] >= 90

    found = seqsmith.inspect(model, "abc")
    assert found.output == "A B C"
    weights = np.asarray(found.data["attention"]["weights"])
    assert weights.shape[-2:] == (4, 4)  # three tokens and the end, on each side
    assert weights.sum(-1) == pytest.approx(1, abs=1e-4)
    assert set(found.data["gradient"]["series"]) == {"encoder", "decoder"}


def test_it_is_compared_with_a_built_in_one(available, tmp_path):
    given = {"steps": 20, "settings": SETTINGS, "beam": 1, "out": tmp_path / "out"}
    found = seqsmith.compare("seq2seq", toy.TRAIN, test=toy.VALID, arch=["minimal", "gru"], **given)
    assert set(found.scores) == {"minimal", "gru"}
    alone = seqsmith.load(tmp_path / "out" / "models" / "minimal.seed1").evaluate(toy.VALID, beam=1)
    assert 0 < found.scores["minimal"]["chrf"] == pytest.approx(alone["chrf"])


def test_a_language_model_carries_its_state_from_window_to_window(registered, outside, tmp_path, monkeypatch):
    lines = [target for _, target in toy.TRAIN]
    settings = {"model.width": 16, "model.window": 4}
    model = seqsmith.train("lm", lines, lines[:9], out=tmp_path, arch="minimal", steps=5, settings=settings)

    def log_probs(window):
        model.network.window = window
        return model.score([" ".join(lines * 3)])[0]["token_log_probabilities"]

    whole = log_probs(window=5000)
    assert log_probs(window=4) == pytest.approx(whole, abs=1e-4)
    monkeypatch.setattr(outside.MinGRUDecoder, "carries_state", False)
    assert log_probs(window=4) != pytest.approx(whole, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoder": "no-encoder"}, "must be a subclass of seqsmith.encoders.Encoder"),
        ({"arch": "no-preset"}, "must set encoder.name and decoder.name"),
    ],
)
def test_a_wrong_entry_point_is_refused(installed, options, message, tmp_path):
    with pytest.raises(seqsmith.InputError, match=message):
        toy.train(tmp_path / "model", steps=1, **options)
