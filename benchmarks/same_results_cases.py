"""The cases of `same_results.py`: what is trained on which data, and which results are compared."""

from dataclasses import dataclass, field, replace
from typing import Any

from same_results_samples import Sample

Files = tuple[Sample, ...]


@dataclass(frozen=True)
class Case:
    task: str
    train: Files
    test: Files
    settings: dict[str, Any] = field(default_factory=dict)
    checks: str = ""  # names in `same_results_checks.CHECKS`, besides those that every case gets
    valid: Files = ()
    inputs: Sample | None = None  # for `predict`; the first test file if left out
    example: str | None = None  # for `inspect`; the first picture or video if left out
    searches: tuple[dict[str, Any], ...] = ()  # further options to predict with
    steps: int | None = 12


def _split(source: str, suffix: str, train: int, test: int, **cutting: Any) -> tuple[Files, Files]:
    """The first items of a file to train on, and the next ones to test on."""
    return (
        (Sample(f"train{suffix}", source, 0, train, **cutting),),
        (Sample(f"test{suffix}", source, train, train + test, **cutting),),
    )


def _parallel(name: str, start: int, stop: int, source: str = "multi30k/raw/val.{}.gz") -> Files:
    return tuple(Sample(f"{name}.{side}", source.format(side), start, stop) for side in ("de", "en"))


def _translation(arch: str, checks: str = "export inspect", **more: Any) -> Case:
    files = _parallel("train", 0, 150), _parallel("test", 150, 158)
    return Case("seq2seq", *files, {"arch": arch}, checks, example="Ein Hund rennt.", **more)


def _language(arch: str, checks: str = "generate export inspect", **more: Any) -> Case:
    files = _split("ptb/ptb.valid.txt.gz", ".txt", 200, 8)
    return Case("lm", *files, {"arch": arch, "mode": "stream"}, checks, example="the company said", **more)


def _captions(arch: str, checks: str = "inspect") -> Case:
    files = _split("flickr8k/images-dev.tar", "", 40, 6, unit="picture")
    return Case("caption", *files, {"arch": arch, "backbone.name": "backbone"}, checks, searches=(_NBEST,))


def _aligning(method: str) -> Case:
    files = _split("xlwa/es/dev.tsv", ".tsv", 90, 10)
    return Case("align", *files, {"method": method}, example="the house ||| la casa")


_ALL = "ensemble compare inspect export int8 init"
_NBEST = {"nbest": 3}
_SAMPLED = {"top_p": 0.9, "seed": 1, "nbest": 2}
_CONTROLS = (
    {"beam": 1, "no_repeat_ngram": 2, "min_length": 4},
    {"prefix": "A man ", "ban": ["a"], "require": ["dog"], "max_length": 12},
    {"mbr": 4, "max_length": 12},
)
_SENTENCE = "Ada Lovelace wasn't born in New York."
_FRENCH, _SST = "sigmorphon2021_g2p/fre_dev.tsv", "sst2/stsa.binary.dev"
_WORDS = Sample("words.txt", "cmudict/cmudict-0.7b.test.gz", 100, 106)
_ENGLISH = Sample("english.txt", "multi30k/raw/val.en.gz", 200, 208)
_CHORALES = (Sample("chorales.mat", "polymusic/JSB_Chorales.mat", unit="file"),)
_UD, _CONLL = "ud_english_ewt/en_ewt-ud-dev.conllu.gz", "conll2003/eng.testa.gz"
_BANKING, _BABI = "banking77/test.csv", "babi/en/qa2_two-supporting-facts_{}.txt"
_FAMILIES = ("lstm", "rnn", "bahdanau", "sutskever", "convs2s", "tcn", "bytenet")

CASES = {
    "transformer": _translation("transformer", _ALL, searches=(_NBEST, _SAMPLED, *_CONTROLS)),
    **{arch: _translation(arch) for arch in _FAMILIES},
    "phrase": replace(
        _translation("phrase", "inspect compare", searches=(_NBEST,), steps=None),
        settings={"arch": "phrase", "tuning.rounds": 2},
    ),
    "valid": _translation("gru", "teacher rerank", valid=_parallel("valid", 200, 212)),
    "pronunciation": Case("seq2seq", *_split(_FRENCH, ".tsv", 200, 12), {}, "compare", inputs=_WORDS),
    "dictionary": Case("seq2seq", *_split("cmudict/cmudict-0.7b.test.gz", ".txt", 200, 12), inputs=_WORDS),
    "csv-pairs": Case(
        "seq2seq",
        *_split(_BANKING, ".csv", 400, 32, unit="row", step=4),
        {"data.source_column": "text", "data.target_column": "category"},
    ),
    "copying": Case(
        "seq2seq",
        *_split("samsum/val.json.gz", ".json", 40, 3, unit="record"),
        {"model.copy_source": True, "search.max_length": 20},
        "export inspect",
        example="Ann: Tea? Bo: Yes.",
    ),
    "references": Case(
        "seq2seq", *_split("scitldr/dev.jsonl.gz", ".jsonl", 20, 3), {"search.max_length": 20}, steps=4
    ),
    "trees": Case(
        "seq2seq", *_split("gum_const/dev.ptb.gz", ".ptb", 40, 4, unit="paragraph"), {}, "compare export"
    ),
    "conversations": Case(
        "seq2seq",
        *_split("dailydialog/dialogues_validation.txt.gz", ".txt", 20, 2),
        {"data.detokenize": True, "search.max_length": 20},
        inputs=_ENGLISH,
    ),
    "lm-transformer": _language("transformer", f"generate {_ALL}", searches=(_NBEST, _SAMPLED)),
    **{f"lm-{arch}": _language(arch) for arch in ("lstm", "rnn", "tcn")},
    "lm-sentences": Case(
        "lm", *_split("multi30k/raw/val.en.gz", ".txt", 150, 8), {}, "generate compare", valid=(_ENGLISH,)
    ),
    "ngram": replace(_language("ngram", "generate inspect compare", steps=None), settings={"arch": "ngram"}),
    "frames": Case(
        "lm",
        _CHORALES,
        _CHORALES,
        {"arch": "tcn"},
        "generate compare inspect export",
        example="39 43 | 39 46",
    ),
    "tag": Case("tag", *_split(_UD, ".conllu", 100, 12, unit="paragraph"), {}, _ALL, example=_SENTENCE),
    "entities": Case(
        "tag",
        *_split(_CONLL, ".txt", 120, 20, unit="paragraph"),
        {"arch": "transformer"},
        _ALL,
        valid=(Sample("valid.txt", _CONLL, 200, 220, "paragraph"),),
        example=_SENTENCE,
    ),
    "tag-text": Case(
        "tag",
        *_split(_UD, ".conllu", 100, 12, unit="paragraph"),
        {"arch": "cnn", "data.column": "xpos"},
        inputs=_ENGLISH,
    ),
    "segment": Case(
        "segment",
        *_split("ud_chinese_gsd/zh-ud-dev.conllu.gz", ".conllu", 60, 8, unit="paragraph"),
        {},
        _ALL,
        inputs=Sample("japanese.txt", "enja/dev.ja", 0, 8),
        example="我们喜欢音乐",
    ),
    "classify": Case("classify", *_split(_SST, ".txt", 150, 30), {}, _ALL, example=_SENTENCE),
    "banking": Case(
        "classify",
        (Sample("train.csv", _BANKING, 0, 400, "row", step=2),),
        (Sample("test.csv", _BANKING, 1, 400, "row", step=20),),
        {"arch": "cnn", "model.pooling": "attention"},
        "compare inspect",
        valid=(Sample("valid.csv", _BANKING, 3, 400, "row", step=20),),
        example="my card has not arrived",
        searches=(_NBEST,),
    ),
    "emotions": Case(
        "classify",
        *_split("goemotions/dev.tsv.gz", ".tsv", 200, 30, header="text\tlabels\tid\n"),
        {"data.label_separator": ",", "threshold": 0.1},
        _ALL,
        inputs=_ENGLISH,
        example=_SENTENCE,
    ),
    "qa": Case(
        "qa",
        (Sample("train.txt", _BABI.format("train"), 0, 600),),
        (Sample("test.txt", _BABI.format("test"), 0, 120),),
        {},
        _ALL,
        example="Mary went to the kitchen. Mary got the milk. Where is the milk?",
    ),
    "caption-transformer": _captions("transformer", "ensemble compare inspect init"),
    **{f"caption-{arch}": _captions(arch) for arch in ("lstm", "convcap")},
    "dense-caption": Case(
        "dense-caption",
        *_split("video-annotations/activitynet/val_1.json", "", 20, 4, unit="video"),
        {"search.max_length": 12},
        "compare inspect init",
    ),
    "align": _aligning("joint"),
    **{f"align-{method}": _aligning(method) for method in ("hmm", "diagonal", "ibm2")},
}
