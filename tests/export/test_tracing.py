"""Exporting by tracing. Each export takes seconds, so a few stand for those of `test_graphs.py`."""

import random
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import toy
from exports import LINES, assert_alike, exported

import seqsmith
from seqsmith import InputError
from seqsmith.architectures.registry import ENCODERS
from seqsmith.blocks import Memory
from seqsmith.blocks.recurrence import RecurrentLayer
from seqsmith.encoders import Encoder
from seqsmith.export import shortlist
from seqsmith.export.onnx.examples import example_lengths
from seqsmith.export.onnx.tracing import Graph, trace_graphs
from seqsmith.kernels.packed import Layout
from seqsmith.kernels.traced import TracedLayout


class OwnEncoder(Encoder):
    """It takes `len` of a tensor, sums by owner, and has a recurrent loop."""

    def __init__(self, settings):
        super().__init__(settings)
        self.layer = RecurrentLayer(settings.width, settings.width, "rnn")

    def forward(self, inputs, layout):
        sums = inputs.new_zeros(layout.batch, inputs.shape[1]).index_add(0, layout.owners, inputs)
        return Memory(self.layer(inputs + sums[layout.owners], layout)[0].view(len(inputs), -1), layout)


def test_a_users_own_stack_exports_in_int8_with_no_trace_of_its_source(tmp_path, monkeypatch):
    monkeypatch.setitem(ENCODERS._parts, "mine", OwnEncoder)
    tagged = [(line.split(), line.upper().split()) for line in LINES]
    model = seqsmith.train("tag", tagged, tagged, steps=20, encoder="mine", settings={"model.width": 32})
    ours, longer = exported(model, tmp_path, int8=True), [(["a", "b"] * 20, ["A", "B"] * 20), (["a"], ["A"])]
    found, wanted = ([one["log_probability"] for one in own.score(tagged + longer)] for own in (ours, model))
    assert found == pytest.approx(wanted, abs=0.05, rel=0.02) and found != wanted
    content = (tmp_path / "network.onnx").read_bytes()
    graph = onnx.load_from_string(content).graph
    assert "network.words.features.weight.levels" in {one.name for one in graph.initializer}
    for private in (Path(__file__).name, "OwnEncoder", sys.prefix, "seqsmith/", ".py"):
        assert private.encode() not in content


class Looping(torch.nn.Module):
    def forward(self, values):
        return torch.stack([row.cumsum(0) for row in values])


class OnTheHost(torch.nn.Module):
    def forward(self, values):
        return values if values.sum() > 0 else -values


class Branching(torch.nn.Module):
    def forward(self, values):
        return values if values.shape[1] < 20 else -values


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (Looping, "a size that varies becomes a fixed number"),
        (OnTheHost, r"tracing fails at test_tracing\.py, line \d+"),
        (Branching, "gives other results than PyTorch"),
    ],
)
def test_what_cannot_be_traced_gets_one_message(kind, cause, capfd):
    network, examples = kind(), [{"x": torch.rand(len(one), one.max())} for one in example_lengths()]
    graph = Graph(lambda given: {"y": network(given["x"])}, examples)
    with pytest.raises(
        InputError, match=f"^{kind.__name__} cannot be exported as onnx: .*{cause}.*PyTorch.$"
    ):
        trace_graphs(network, {"graph": graph}, False)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("lengths", [[1, 1], [3, 1, 9, 6], [5]], ids=str)
def test_a_traced_layout_agrees_with_the_usual_one(lengths):
    def all_of(layout):
        packed = torch.arange(2.0 * layout.tokens).view(-1, 2)
        (kept, shorter), longer = layout.trimmed(1, 2), layout.stretched(5 / 3, 1)
        names = ("positions", "owners", "own_lengths", "first", "last", "reversal", "mask")
        return [
            [getattr(one, name) for name in names for one in (layout, shorter, longer)],
            [
                kept,
                *layout.neighbours((-2, 0, 1))[:2],
                shorter.nearest_rows(layout),
                longer.nearest_rows(layout),
            ],
            [
                layout.pad(packed),
                layout.unpad(layout.pad(packed)),
                layout.mean(packed),
                layout.resize(packed, longer),
            ],
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "_check", lambda _: None)  # a graph drops these
        torch.testing.assert_close(all_of(TracedLayout(torch.tensor(lengths))), all_of(Layout(lengths)))


def test_a_translator_exports_with_a_shortlist_that_is_each_sources_own(tmp_path, monkeypatch, command):
    monkeypatch.setattr(shortlist, "_COMMON", 8)
    monkeypatch.setattr("seqsmith.export.onnx.generators.SYMBOLS_PER_TOKEN", 2)
    draw = random.Random(0)
    numbers = [draw.sample(range(40), draw.randint(1, 4)) for _ in range(600)]
    sources, targets = ([" ".join(f"{side}{one}" for one in own) for own in numbers] for side in "st")
    files = [toy.write_lines(tmp_path / name, lines) for name, lines in (("s", sources), ("t", targets))]
    for file in files:
        Path(f"{file}.wide").write_bytes(Path(file).read_text().encode("utf-16-be"))
    words = {"source.tokens": "word", "target.tokens": "word", "model.shared_vocabulary": False}
    model = toy.train(tmp_path / "model", words, files, files, steps=150)
    flags = ["--format", "onnx", "--shortlist", *files, "--out", tmp_path / "short"]
    assert command("export", model.folder, *flags)[0] == 0
    flags = [
        "--format",
        "engine",
        "--shortlist",
        *(f"{file}.wide" for file in files),
        "--out",
        tmp_path / "wide",
    ]
    assert "--encoding" in command("export", model.folder, *flags)[2]
    assert command("export", model.folder, *flags, "--encoding", "utf-16be")[0] == 0
    short, asked = seqsmith.load(tmp_path / "short"), sources[:30]

    encoding = short._predictor.encoding
    lists = short._predictor.network.short_stepper(encoding.source.encode(asked)[0], np.arange(30))[1]
    assert lists.shape == (30, 8 + 2 * 5)
    for symbols, own in zip(lists.tolist(), encoding.target.encode(targets[:30])[0], strict=False):
        assert set(own) <= set(symbols[: 8 + 2 * len(own)])
    found, whole = short.predict(asked, details=True), model.predict(asked, details=True)
    assert_alike(short.predict(asked, details=True, batch_size=1), found)
    same = [(one, other) for one, other in zip(found, whole, strict=True) if one["output"] == other["output"]]
    assert len(same) >= 25
    assert all(one["log_probability"] > other["log_probability"] for one, other in same)
    for options in ({"require": "t39"}, {"sample": True, "seed": 1}):  # these need every symbol
        assert_alike(
            short.predict(asked, details=True, **options), model.predict(asked, details=True, **options)
        )

    model.export("ctranslate2", tmp_path / "theirs", shortlist=files)
    entries = dict(line.split("\t") for line in (tmp_path / "theirs" / "vmap.txt").read_text().splitlines())
    assert all(f"t{one}" in f"{entries['']} {entries.get(f's{one}')}".split() for one in range(40))
    with pytest.raises(InputError, match="Give the training data"):
        model.export("onnx", tmp_path / "few", shortlist=[("s1", "t1")])
