"""The engine as users meet it: which models it takes, what still works on them, and its exports."""

import copy
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import torch
import toy

import seqsmith
from seqsmith.architectures.registry import ENCODERS
from seqsmith.runtime.cpu import decoding, stacks
from seqsmith.tasks import neural

SOURCES = [source for source, _ in toy.VALID]


@pytest.fixture(scope="module")
def oracle(toy_model):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SEQSMITH_KERNELS", "torch")
        model = seqsmith.load(toy_model, device="cpu")
    assert model._predictor.engine is None
    return model


@pytest.fixture
def model(toy_model):
    loaded = seqsmith.load(toy_model, device="cpu")
    assert loaded._predictor.engine is not None
    return loaded


def log_probs(records):
    return [record["log_probability"] for record in records]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"beam": 1},
        {"nbest": 3, "min_length": 3},
        {"no_repeat_ngram": 1},
        {"prefix": ["A", ""] * 10},
        {"require": ["C"]},
        {"sample": True, "seed": 3, "nbest": 2},
    ],
    ids=str,
)
def test_every_search_gives_pytorchs_outputs(model, oracle, options):
    ours, theirs = (one.predict(SOURCES, details=True, **options) for one in (model, oracle))
    assert [record["output"] for record in ours] == [record["output"] for record in theirs]
    assert log_probs(ours) == pytest.approx(log_probs(theirs), abs=1e-4)


def test_scores_ensembles_and_reranking_are_pytorchs(model, oracle):
    assert log_probs(model.score(toy.VALID)) == pytest.approx(log_probs(oracle.score(toy.VALID)), abs=1e-4)
    assert seqsmith.ensemble([model, oracle]).predict(SOURCES) == oracle.predict(SOURCES)
    assert model.predict(SOURCES, reverse=model) == oracle.predict(SOURCES, reverse=oracle)


def test_outputs_are_the_same_with_and_without_their_scores(model):
    records = model.predict(SOURCES, beam=1, details=True)
    assert model.predict(SOURCES, beam=1) == [record["output"] for record in records]


def test_threads_and_batches_change_no_digit(toy_model, model):
    sources = [source for source, _ in toy.TRAIN]
    expected = model.predict(sources, details=True)
    assert seqsmith.load(toy_model, device="cpu", threads=3).predict(sources, details=True) == expected
    assert model.predict(sources, details=True, batch_size=7) == expected


def test_a_search_too_long_to_reserve_memory_for_gives_the_same(model, monkeypatch):
    expected = model.predict(SOURCES, details=True)
    monkeypatch.setattr("seqsmith.runtime.cpu.translator._STATE_BYTES", 1)
    assert model.predict(SOURCES, details=True) == expected


def test_neither_pytorch_nor_numba_is_imported(toy_model, model):
    expected = model.predict(SOURCES[:2])  # which compiles the kernels, if need be
    program = (
        "import json, sys, seqsmith; model = seqsmith.load(sys.argv[1], device='cpu', threads=1)\n"
        "pairs = [('ab', 'A B')]; model.score(pairs); model.evaluate(pairs)\n"
        "print(json.dumps([model.predict(sys.argv[2:]), sorted({'torch', 'numba'} & set(sys.modules))]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, toy_model, *SOURCES[:2]])
    assert json.loads(printed) == [expected, []]


@pytest.mark.parametrize("in_ensemble", [False, True])
def test_weights_changed_through_network_predict_even_if_the_folder_is_gone(toy_model, tmp_path, in_ensemble):
    folder = shutil.copytree(toy_model, tmp_path / "model")
    model = seqsmith.ensemble([folder] * (1 + in_ensemble), device="cpu")
    shutil.rmtree(folder)
    before, state = log_probs(model.score(toy.VALID)), torch.get_rng_state()
    network = model.network
    assert torch.equal(torch.get_rng_state(), state)
    assert log_probs(model.score(toy.VALID)) == pytest.approx(before, abs=1e-4)
    network.decoder.norm.weight.data.zero_()
    assert sum(log_probs(model.score(toy.VALID))) < sum(before) - 10


def test_inspecting_and_copying_leave_the_engine_in_place(model):
    expected = model.predict(SOURCES, details=True)
    copies = [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    seqsmith.inspect(model, SOURCES[0])
    for one in (model, *copies):
        assert one._predictor.engine is not None
        assert one.predict(SOURCES, details=True) == expected


def test_a_stack_that_replaces_a_built_in_one_runs_in_pytorch(toy_model, model, monkeypatch):
    class Deaf(ENCODERS["transformer"]):
        def forward(self, inputs, layout):
            return super().forward(inputs * 0, layout)

    monkeypatch.setattr(ENCODERS, "_parts", dict(ENCODERS._parts))
    monkeypatch.setattr(stacks, "ENCODERS", dict(stacks.ENCODERS))
    seqsmith.register_encoder("transformer", Deaf)
    assert seqsmith.load(toy_model, device="cpu").predict(SOURCES) != model.predict(SOURCES)


@pytest.mark.parametrize(("budget", "is_used"), [({"steps": 2}, True), ({"steps": 2, "time": 60}, False)])
def test_validation_uses_it_unless_compiling_would_eat_a_time_limit(monkeypatch, budget, is_used):
    calls, search = [], decoding.Search.run
    monkeypatch.setattr(neural.LIBRARY, "is_compiled", lambda: False)
    monkeypatch.setattr(
        "seqsmith.runtime.cpu.decoding.Search.run", lambda *given: calls.append(1) or search(*given)
    )
    trained = toy.train(None, device="cpu", **budget)
    assert bool(calls) == is_used
    assert trained._predictor.engine is not None


def test_an_int8_export_is_smaller_and_as_good(toy_model, model, tmp_path):
    model.export("engine", tmp_path, int8=True)
    sizes = [(folder / "weights.safetensors").stat().st_size for folder in (tmp_path, toy_model)]
    assert sizes[0] < 0.45 * sizes[1]
    exported = seqsmith.load(tmp_path)
    assert exported.predict(SOURCES) == model.predict(SOURCES)
    ours, exact = (log_probs(one.score(toy.VALID)) for one in (exported, model))
    assert ours != exact and ours == pytest.approx(exact, abs=0.1)
    with pytest.raises(seqsmith.InputError, match="no PyTorch network"):
        _ = exported.network


@pytest.mark.parametrize("is_export", [False, True])
def test_a_tensor_of_another_shape_gives_a_message(toy_model, model, tmp_path, is_export):
    folder = tmp_path / "model"
    model.export("engine", folder, int8=True) if is_export else shutil.copytree(toy_model, folder)
    path = toy.forget_checksums(folder) / "weights.safetensors"
    arrays = safetensors.numpy.load_file(path)
    safetensors.numpy.save_file(arrays | {"decoder.norm.bias": np.zeros(3, np.float32)}, path)
    with pytest.raises(seqsmith.InputError, match=r"decoder\.norm\.bias.*Copy the whole model folder"):
        seqsmith.load(folder, device="cpu")


def test_a_network_that_it_lacks_cannot_be_exported_for_it(tmp_path):
    trained = toy.train(None, {"encoder.padding": "none"}, encoder="cnn", steps=1)
    with pytest.raises(seqsmith.InputError, match="cannot run this network: padding is 'none'"):
        trained.export("engine", tmp_path / "out")
    assert not (tmp_path / "out").exists()
