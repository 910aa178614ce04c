"""What is released stays: stored model folders, public names, arguments, flags and settings."""

import importlib
import inspect
import json
from pathlib import Path

import pytest
import typer.main

import seqsmith
from seqsmith.cli.app import app

STORED = Path(__file__).with_name("stored_models")

NAMES = {
    "seqsmith": "InputError Model Progress SeqsmithError TrainingError ensemble load metric "
    "register_architecture register_decoder register_encoder run_recipe train",
    "seqsmith.blocks": "AdditiveAttention Attention DotProductAttention Dropout FeedForward Layout "
    "LearnedPositions Memory MemoryShape MultiHeadAttention MultiplicativeAttention RecurrentLayer Residual "
    "RotaryPositions SinusoidalPositions StackSettings rotate ByteNetBlock Convolution ConvolutionStack "
    "History TemporalBlock CRF Pooling PositionEncoding",
    "seqsmith.encoders": "Encoder RecurrentEncoder TransformerEncoder ByteNetEncoder CNNEncoder "
    "ConvS2SEncoder TCNEncoder",
    "seqsmith.decoders": "Decoder RecurrentDecoder TransformerDecoder ByteNetDecoder ConvS2SDecoder "
    "TCNDecoder",
    "seqsmith.metrics": "METRICS CorpusMetric Metric Score compute report",
}
_READING = "--encoding --source-column --header --delimiter --device --threads --format --detokenize --column"
_PAIRS = "--target-column --history --label-separator --label-prefix-end"
_SEARCH = (
    "--beam --length-penalty --max-length-ratio --batch-size --json --min-length --max-length "
    "--max-length-extra --no-repeat-ngram --sample --temperature --top-k --top-p --seed --mbr --mbr-metric "
    "--prefix --prefix-file --require --require-file --glossary --ban --ban-file --ensemble --weight "
    "--threshold"
)
FLAGS = {
    "demo": "--time --out --overwrite --device --threads",
    "train": "--train --valid --out --arch --encoder --decoder --time --epochs --steps --seed --init "
    f"--config --set --overwrite {_PAIRS} {_READING}",
    "predict": f"--nbest {_SEARCH} {_READING}",
    "evaluate": f"--tokenizer --lowercase {_PAIRS} {_SEARCH} {_READING}",
    "score": f"--batch-size --json --ensemble --weight {_PAIRS} {_READING}",
    "metric": "--tokenizer --lowercase --json --encoding --unit --column",
    "recipe": "--show --out --time --arch --set --seed --overwrite --device --threads --json",
}


@pytest.mark.parametrize("folder", sorted(STORED.glob("*/")), ids=lambda folder: folder.name)
def test_a_stored_model_gives_its_recorded_results(folder):
    model, recorded = (
        seqsmith.load(folder),
        json.loads((folder / "expected.json").read_text(encoding="utf-8")),
    )
    outputs = model.predict([record["input"] for record in recorded])
    assert json.loads(json.dumps(outputs)) == [record["output"] for record in recorded]
    examples = [record.get("example", (record["input"], record["output"])) for record in recorded]
    scores = [record["log_probability"] for record in model.score(examples)]
    assert scores == pytest.approx([record["log_probability"] for record in recorded], abs=1e-3)


@pytest.mark.parametrize("module", NAMES)
def test_public_names_stay(module):
    loaded = importlib.import_module(module)
    assert {name for name in loaded.__all__ if hasattr(loaded, name)} >= set(NAMES[module].split())


def test_the_arguments_of_train_stay():
    parameters = list(inspect.signature(seqsmith.train).parameters)
    named = "out arch encoder decoder time epochs steps seed device threads init config settings overwrite"
    assert parameters[:3] == ["task", "train", "valid"]
    assert set(parameters) >= {*named.split(), "on_progress", "started"}


def test_the_arguments_of_ensemble_stay():
    assert list(inspect.signature(seqsmith.ensemble).parameters)[:4] == [
        "models",
        "weights",
        "device",
        "threads",
    ]


def test_the_options_of_predict_stay():
    named = (
        "beam nbest batch_size length_penalty min_length max_length max_length_ratio max_length_extra "
        "no_repeat_ngram sample temperature top_k top_p seed mbr mbr_metric prefix require glossary ban"
    )
    with pytest.raises(seqsmith.InputError) as refusal:
        seqsmith.load(min(STORED.glob("*/"))).predict([], nbest=1, batch_size=1, q=1)
    listed = str(refusal.value).partition("Choose from: ")[2].rstrip(".").split(", ")
    assert {"nbest", "batch_size", *listed} >= set(named.split())


@pytest.mark.parametrize("command", FLAGS)
def test_flags_stay(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert {flag for parameter in parameters for flag in parameter.opts} >= set(FLAGS[command].split())
