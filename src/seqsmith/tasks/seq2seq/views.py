"""What `inspect` shows of one translation."""

from dataclasses import replace
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.options import ReadOptions
from seqsmith.generation.search import EnsembleMember
from seqsmith.networks.tracing import Calls, attention_views
from seqsmith.pages.views import Findings, Matrix, Table, Views
from seqsmith.tasks.base import Task
from seqsmith.tasks.output_views import follow_output
from seqsmith.tasks.predictor import Predictor
from seqsmith.tasks.seq2seq.auto.predictor import Combination
from seqsmith.tasks.seq2seq.predictor import Seq2SeqPredictor
from seqsmith.tasks.seq2seq.text.job import TextJob
from seqsmith.tasks.seq2seq.text.profile import STAND_INS
from seqsmith.tasks.views import START_NAME, given_text, refuse_long, token_names

_TRANSLATIONS = 5


def views_of(task: Task, predictor: Any, given: Any) -> tuple[Findings, Calls]:
    if predictor.has_module:
        return network_views(task, predictor, given)
    return (combination_views if isinstance(predictor, Combination) else phrase_views)(task, predictor, given)


def combination_views(task: Task, predictor: Combination, given: Any) -> tuple[Findings, Calls]:
    """What each member writes; the network's views, and the phrases of the first phrase system."""
    text = given_text(given[0] if isinstance(given, tuple | list) and given else given)
    views: Views = {}
    calls: Calls = {}
    for system in [member for member in predictor.voters if not member.has_network][:1]:
        views = phrase_views(task, system, text)[0].views
    if (network := predictor.neural_part()).has_module:
        findings, calls = network_views(task, network, given)
        views = findings.views | views
    inputs, weights = task.read_inputs([text], ReadOptions(), predictor), predictor.vote.weights
    members = Table(
        title="Members",
        note="The output is the text that has most in common with what the members with a vote write.",
        header=["Member", "Share of the vote", "Its own output"],
        rows=[
            [name, weights.get(name, 0.0), task.predict(member, inputs, {}, False)[0]["output"]]
            for name, member in predictor.parts.items()
        ],
    )
    return Findings(
        text, task.predict(predictor, inputs, {}, False)[0]["output"], {"members": members, **views}
    ), calls


def network_views(task: Task, predictor: Seq2SeqPredictor, given: Any) -> tuple[Findings, Calls]:
    """For a source, or a pair of source and target. That target is followed in place of the model's own."""
    is_pair, settings = isinstance(given, tuple | list) and len(given) == 2, predictor.settings
    text = given_text(given[0] if is_pair else given, "a text, or a pair of source and target")
    refuse_long(len(predictor.encoding.source.encode([text])[0].ids) - 1)
    output, sentence, copied, note = _translated(task, predictor, text)
    if not is_pair:
        pairs = sentence.with_columns(targets=[[predictor.predict(sentence, {})[0]["output"]]])
    else:
        kind = "trees" if predictor.writes_trees else "pairs"
        reading = ReadOptions(format=kind, detokenize=settings.data.detokenize)
        pairs = task.read([(text, given_text(given[1]))], reading)
    member = EnsembleMember(predictor.network, predictor.encoding.able_to_copy(pairs))
    sources = member.encoding.sources(pairs, warn_unseen=False)
    assert isinstance(sources, Sequences)
    choices, calls = follow_output(member, sources, pairs, None if is_pair else settings.search)
    shown = methodcaller("translate", _bracketed(copied))
    choices = replace(
        choices,
        note=choices.note + ("" if is_pair else note),
        tokens=list(map(shown, choices.tokens)),
        alternatives=[[(shown(name), share) for name, share in own] for own in choices.alternatives],
    )
    read = list(map(shown, token_names(member.encoding.source, sources.ids.tolist())))
    views = attention_views(calls, read, [START_NAME, *choices.tokens[:-1]], choices.tokens)
    return Findings(text, output, {"tokens": choices, **views}), calls


def phrase_views(task: Task, predictor: Predictor, given: Any) -> tuple[Findings, Calls]:
    """The phrases of a phrase-based model's best translation, its features, and the next best."""
    text = given_text(given, "one text, with no target")
    refuse_long(len(text.split()), unit="words")
    output, sentence, copied, note = _translated(task, predictor, text)
    (record,) = predictor.predict(sentence, {"nbest": _TRANSLATIONS})
    phrases = [
        one | {side: one[side].translate(copied) for side in ("source", "target")}
        for one in record["phrases"]
    ]
    in_source_order = sorted(phrases, key=lambda phrase: phrase["span"])
    links = [[one is other for other in in_source_order] for one in phrases]
    views: Views = {
        "alignment": Matrix(
            title="Phrase alignment",
            note=f"Steps off the diagonal are reorderings.{note}",
            rows=[phrase["target"] for phrase in phrases],
            columns=[phrase["source"] for phrase in in_source_order],
            row_label="output",
            column_label="input",
            weights=np.array([[links]], np.float32),
        ),
        "phrases": Table(
            title="Phrases, in the order of translation",
            header=["Input", "Output"],
            rows=[[phrase["source"], phrase["target"]] for phrase in phrases],
        ),
        "translations": Table(
            title="The best translations",
            header=["Output", "Score"],
            rows=[[one["output"].translate(copied), one["score"]] for one in record["nbest"]],
        ),
        "features": Table(
            title="Features of the best",
            note="The score is their weighted sum.",
            header=["Feature", "Value"],
            rows=[list(feature) for feature in record["features"].items()],
        ),
    }
    return Findings(text, output, views), {}


class _Translated(NamedTuple):
    output: str  # as `predict` gives it
    sentence: Dataset  # the first, as the model reads it
    copied: dict[int, str]  # what its stand-ins stand for
    note: str  # that says so, if it is not the text as given


def _translated(task: Task, predictor: Any, text: str) -> _Translated:
    inputs = task.read_inputs([text], ReadOptions(), predictor)
    job = TextJob(predictor, inputs, {"truncate": True})
    (output,) = job.texts(predictor.outputs(job.sentences, job.options))
    if not (rows := [row for row, source in enumerate(job.sentences["source"]) if source]):
        return _Translated(
            output, inputs, {}, " This text is copied, so its output does not come from the model."
        )
    sentence, copied = job.sentences.select(rows[:1]), job.copied(rows[0])
    read = sentence["source"][0].translate(_bracketed(copied))
    which = f"the first of {len(rows)} sentences" if rows[1:] else "the text"
    note = "" if read == inputs["source"][0] else f" The model reads {which} as “{read}”"
    return _Translated(output, sentence, copied, note)


def _bracketed(copied: dict[int, str]) -> dict[int, str]:
    """Each stand-in as the text that it stands for, in ⟨⟩."""
    return {code: f"⟨{copied.get(code, 'copy')}⟩" for code in map(ord, STAND_INS)}
