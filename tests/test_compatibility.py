"""What is released stays: public names, arguments, flags and settings."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
import torch
import typer.main

import seqsmith
from seqsmith.cli.app import app

STORED = Path(__file__).parent / "stored"

NAMES = {
    "seqsmith": "InputError Model Progress SeqsmithError TrainingError ensemble load metric "
    "register_architecture register_decoder register_encoder run_recipe train "
    "Aligner Comparison Inspection align compare inspect load_aligner",
    "seqsmith.blocks": "AdditiveAttention Attention DotProductAttention Dropout FeedForward Layout "
    "LearnedPositions Memory MemoryShape MultiHeadAttention MultiplicativeAttention RecurrentLayer Residual "
    "RotaryPositions SinusoidalPositions StackSettings rotate ByteNetBlock Convolution ConvolutionStack "
    "History TemporalBlock CRF Pooling PositionEncoding",
    "seqsmith.encoders": "Encoder RecurrentEncoder TransformerEncoder ByteNetEncoder CNNEncoder "
    "ConvS2SEncoder TCNEncoder",
    "seqsmith.decoders": "Decoder RecurrentDecoder TransformerDecoder ByteNetDecoder ConvS2SDecoder "
    "TCNDecoder ConvCapDecoder FeedForwardDecoder",
    "seqsmith.metrics": "METRICS CorpusMetric Metric Score compute report",
}
# The attributes with their types, and the methods.
MEMBERS = {
    "Aligner": ({"settings": dict}, "align lexicon"),
    "Model": (
        {"network": torch.nn.Module, "settings": dict, "task": str, "folder": Path},
        "evaluate export generate predict score",
    ),
    "Comparison": (
        {"scores": dict, "metric": str, "winner": str, "verdict": str, "failures": dict},
        "to_dict figure save",
    ),
    "Inspection": ({"output": str, "data": dict}, "figure save"),
}
# Options of `predict`, and a pattern for the output that they give for `drei fünf zwei`.
OPTIONS = [
    ({"beam": 1, "batch_size": 1}, "three five two"),
    ({"length_penalty": 0.5, "no_repeat_ngram": 2}, "three five two"),
    ({"sample": True, "top_k": 1, "seed": 3}, "three five two"),
    ({"temperature": 0.5, "top_p": 0.01}, "three five two"),
    ({"mbr": 8, "mbr_metric": "chrf"}, "three five.*"),
    ({"min_length": 20}, ".{20,}"),
    ({"max_length": 1}, "three"),
    ({"max_length_ratio": 0.01, "max_length_extra": 1}, "three five"),
    ({"prefix": "five"}, "five.*"),
    ({"require": ["one"]}, ".*one.*"),
    ({"glossary": {"zwei": "one"}}, ".*one.*"),
    ({"ban": ["five"]}, r"(?!.*\bfive\b).+"),
]
_READING = (
    "--encoding --source-column --header --delimiter --device --threads --format --detokenize --column --part"
)
_PAIRS = "--target-column --history --label-separator --label-prefix-end"
_SEARCH = (
    "--beam --length-penalty --max-length-ratio --batch-size --json --min-length --max-length "
    "--max-length-extra --no-repeat-ngram --sample --temperature --top-k --top-p --seed --mbr --mbr-metric "
    "--prefix --prefix-file --require --require-file --glossary --ban --ban-file --ensemble --weight "
    "--threshold --lm --lm-weight --reverse --reverse-weight --rerank"
)
FLAGS = {
    "demo": "--time --out --overwrite --device --threads",
    "train": "--train --valid --out --arch --encoder --decoder --time --epochs --steps --seed --init "
    f"--teacher --config --set --overwrite {_PAIRS} {_READING}",
    "predict": f"--nbest {_SEARCH} {_READING}",
    "evaluate": f"--tokenizer --lowercase --stream {_PAIRS} {_SEARCH} {_READING}",
    "score": f"--stream --batch-size --json --ensemble --weight {_PAIRS} {_READING}",
    "metric": "--tokenizer --lowercase --json --encoding --unit --column --skip-missing",
    "generate": "--prompt --temperature --top-k --top-p --seed --lines --max-length --ensemble --weight "
    "--device --threads",
    "compare": "--train --valid --test --out --arch --model --predictions --time --epochs --steps --seeds "
    f"--seed --metric --beam --tokenizer --lowercase --config --set --overwrite --json {_PAIRS} {_READING}",
    "inspect": "--out --target --device --threads",
    "serve": "--host --port --max-body --max-inputs --max-characters --max-queue --device --threads",
    "export": "--format --out --int8 --shortlist --overwrite --threads",
    "align": "--method --symmetrisation --threshold --save --model --lexicon --set --overwrite --threads "
    "--encoding --header --delimiter --source-column --target-column",
    "recipe": "--show --out --time --arch --set --seed --overwrite --device --threads --json",
}


@pytest.fixture(scope="module")
def translator():
    """It writes German numerals in English: `zwei eins` is `two one`."""
    return seqsmith.load(STORED / "models" / "1-transformer")


@pytest.mark.parametrize("module", NAMES)
def test_public_names_stay(module):
    loaded = importlib.import_module(module)
    assert {name for name in loaded.__all__ if hasattr(loaded, name)} >= set(NAMES[module].split())


def test_the_arguments_of_train_stay():
    parameters = list(inspect.signature(seqsmith.train).parameters)
    named = "out arch encoder decoder time epochs steps seed device threads init config settings overwrite"
    assert parameters[:3] == ["task", "train", "valid"]
    assert set(parameters) >= {*named.split(), "on_progress", "started", "teacher"}


def test_the_arguments_of_ensemble_stay():
    assert list(inspect.signature(seqsmith.ensemble).parameters)[:4] == [
        "models",
        "weights",
        "device",
        "threads",
    ]


@pytest.mark.parametrize("name", MEMBERS)
def test_methods_and_properties_stay(name, translator):
    labels = {"right": ["a", "b"] * 10, "wrong": ["b", "a"] * 10}
    labelled = [("text", label) for label in labels["right"]]
    instance = {
        "Aligner": lambda: seqsmith.load_aligner(STORED / "aligners" / "1-joint"),
        "Model": lambda: translator,
        "Comparison": lambda: seqsmith.compare("classify", test=labelled, predictions=labels),
        "Inspection": lambda: seqsmith.inspect(translator, "zwei eins"),
    }[name]()
    attributes, methods = MEMBERS[name]
    assert isinstance(instance, getattr(seqsmith, name))
    for attribute, kind in attributes.items():
        assert isinstance(getattr(instance, attribute), kind), attribute
    for method in methods.split():
        assert callable(getattr(instance, method)), method


def test_the_arguments_of_compare_stay():
    parameters = list(inspect.signature(seqsmith.compare).parameters)
    named = (
        "test arch models predictions out time epochs steps seeds seed metric beam tokenizer lowercase "
        "device threads config settings overwrite on_progress"
    )
    assert parameters[:3] == ["task", "train", "valid"] and set(parameters) >= set(named.split())


@pytest.mark.parametrize(("options", "pattern"), OPTIONS, ids=str)
def test_the_options_of_predict_stay(translator, options, pattern):
    assert re.fullmatch(pattern, translator.predict("drei fünf zwei", **options))


def test_nbest_stays(translator):
    outputs = translator.predict("zwei eins", nbest=3)
    assert outputs[0] == "two one" and len(outputs) == 3


def test_predict_refuses_an_option_that_it_lacks(translator):
    """Otherwise an option that was dropped would be ignored, and pass the test above."""
    with pytest.raises(seqsmith.InputError, match=r"Choose from: .*beam"):
        translator.predict("zwei eins", q=1)


@pytest.mark.parametrize("command", FLAGS)
def test_flags_stay(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert {flag for parameter in parameters for flag in parameter.opts} >= set(FLAGS[command].split())
