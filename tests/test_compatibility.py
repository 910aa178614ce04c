"""What is released stays: stored model folders, public names, arguments, flags and settings."""

import importlib
import inspect
import json
from pathlib import Path

import numpy as np
import pytest
import typer.main

import seqsmith
from seqsmith.cli.app import app

STORED = Path(__file__).parent / "stored" / "models"
STORED_OF_ARRAYS = Path(__file__).parent / "stored" / "array_models"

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
MEMBERS = {
    "Aligner": "align lexicon settings",
    "Model": "evaluate export generate network predict score settings",
    "Comparison": "scores metric winner verdict failures to_dict figure save",
    "Inspection": "output data figure save",
}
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


@pytest.mark.parametrize("folder", sorted(STORED_OF_ARRAYS.glob("*/")), ids=lambda folder: folder.name)
def test_a_stored_model_of_frames_pictures_or_videos_gives_its_recorded_results(folder):
    model = seqsmith.load(folder)
    for record in json.loads((folder / "expected.json").read_text(encoding="utf-8")):
        given = np.array(record["input"], np.float32 if model.task == "dense-caption" else np.uint8)
        (output,) = model.predict([given])
        if model.task == "dense-caption":
            assert output == [pytest.approx(event, abs=2e-3) for event in record["output"]]
            continue
        (scored,) = model.score([(given, record["example"]) if record["example"] else given])
        assert output == record["output"]
        assert scored["log_probability"] == pytest.approx(record["log_probability"], abs=1e-2)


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
def test_methods_and_properties_stay(name):
    kind = getattr(seqsmith, name)
    assert {*dir(kind), *kind.__init__.__code__.co_names} >= set(MEMBERS[name].split())


def test_the_arguments_of_compare_stay():
    parameters = list(inspect.signature(seqsmith.compare).parameters)
    named = (
        "test arch models predictions out time epochs steps seeds seed metric beam tokenizer lowercase "
        "device threads config settings overwrite on_progress"
    )
    assert parameters[:3] == ["task", "train", "valid"] and set(parameters) >= set(named.split())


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
