"""Inspecting the models that write: translation, neural or by phrases, and language models."""

from dataclasses import replace
from typing import Any

import numpy as np

from seqsmith.api.model import Model
from seqsmith.core.symbols import END, START
from seqsmith.data.batching import Sequences
from seqsmith.data.formats.frames import FrameSource, parse_frames
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import Pairs, read_pairs
from seqsmith.data.windows import frame_inputs
from seqsmith.generation.constraints import Constraints
from seqsmith.generation.encoding import Encoding
from seqsmith.generation.search import Reader, search_batches
from seqsmith.generation.stepper import on_host
from seqsmith.kernels.packed import Layout
from seqsmith.networks.encoder_decoder import NetworkStepper
from seqsmith.networks.language_model import LanguageModel, LanguageStepper
from seqsmith.networks.tracing import Calls, attention_views, trace
from seqsmith.pages.views import Bars, Choices, Findings, Matrix, Table, Views
from seqsmith.tasks.captioning.task import Caption
from seqsmith.tasks.lm.frames import FrameModelling
from seqsmith.tasks.lm.ngram import NgramModelling
from seqsmith.tasks.lm.prompts import Spelling
from seqsmith.tasks.lm.task import TextModelling
from seqsmith.tasks.seq2seq.phrase.method import PhraseBased
from seqsmith.tasks.seq2seq.task import Seq2Seq
from seqsmith.tasks.views import (
    START_NAME,
    given_text,
    likeliest,
    probabilities_after,
    refuse_long,
    token_choices,
    token_names,
)

_ONLY = np.zeros(1, np.int64)
_NEXT_TOKENS, _TRANSLATIONS = 10, 5


def inspect_translation(model: Model, task: Seq2Seq, given: Any) -> tuple[Findings, Calls]:
    """A source, or a pair of source and target. A given target is followed in place of the model's own."""
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    text = given_text(given[0] if is_pair else given, "a text, or a pair of source and target")
    refuse_long(len(task.encoding.source.encode([text])[0].ids) - 1)
    record = model.predict(text, details=True)
    pairs = Pairs([record["input"]], [[record["output"]]], [1], "inputs", "item")
    if is_pair:
        kind = "trees" if task.encoding.writes_trees else "pairs"
        reading = ReadOptions.parse({"format": kind, "detokenize": task.settings.data.detokenize})
        pairs = read_pairs([(text, given_text(given[1]))], reading)
    encoding = task.encoding.able_to_copy(pairs)
    sources = encoding.sources(pairs, warn_unseen=False)
    assert isinstance(sources, Sequences)
    choices, calls = follow_output(task, encoding, sources, pairs, is_pair)
    read = token_names(encoding.source, sources.ids.tolist())
    views = attention_views(calls, read, [START_NAME, *choices.tokens[:-1]], choices.tokens)
    return Findings(text, record["output"], {"tokens": choices, **views}), calls


def follow_output(
    task: Seq2Seq | Caption, encoding: Encoding, sources: Any, pairs: Pairs, is_given: bool = False
) -> tuple[Choices, Calls]:
    """Lead an encoder-decoder through the one target in `pairs`."""
    network, symbols, ids = task.network, len(encoding.target), encoding.targets(pairs).ids.tolist()
    if not is_given:  # the search may have spelled the text with other tokens than the tokenizer does
        constraints = Constraints.none(1).with_grammar(encoding.target, pairs)
        readers = [Reader(network, sources, symbols=symbols)]
        (found,) = search_batches(readers, task.settings.search, constraints, encoding.max_length)
        if found and encoding.text(found[0].tokens, pairs.sources[0]) == pairs.targets[0][0]:
            ids = [*found[0].tokens, END]
    refuse_long(len(ids) - 1, "the output")
    source, title = network.batch_of(sources, _ONLY), "The given target" if is_given else "Output tokens"
    choices = token_choices(NetworkStepper(network, source, symbols), encoding.target, ids, title)
    return choices, trace(network, source, network.batch_of(Sequences.pack([ids]), _ONLY))[1]


def inspect_phrases(model: Model, task: PhraseBased, given: Any) -> tuple[Findings, Calls]:
    text = given_text(given, "one text, with no target")
    refuse_long(len(text.split()), unit="words")
    record = model.predict(text, details=True, nbest=_TRANSLATIONS)
    phrases = record["phrases"]
    in_source_order = sorted(phrases, key=lambda phrase: phrase["span"])
    links = [[one is other for other in in_source_order] for one in phrases]
    views: Views = {
        "alignment": Matrix(
            title="Phrase alignment",
            note="Steps off the diagonal are reorderings.",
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
            rows=[[one["output"], one["score"]] for one in record["nbest"]],
        ),
        "features": Table(
            title="Features of the best",
            note="The score is their weighted sum.",
            header=["Feature", "Value"],
            rows=[list(feature) for feature in record["features"].items()],
        ),
    }
    return Findings(text, record["output"], views), {}


def inspect_text(model: Model, task: TextModelling | NgramModelling, given: Any) -> tuple[Findings, Calls]:
    text, tokenizer = given_text(given), task.tokenizer
    ids, _ = Spelling(tokenizer).encode(text)
    refuse_long(len(ids))
    stepper = task.stepper(np.zeros((1, 0), np.int64))
    choices = token_choices(stepper, tokenizer, ids, "Input tokens")
    following = probabilities_after(stepper, ids[-1], len(ids))
    best = likeliest(following, _NEXT_TOKENS)
    views: Views = {
        "tokens": choices,
        "next": Bars(
            title="The next token", labels=token_names(tokenizer, best), values=following[best].tolist()
        ),
    }
    calls: Calls = {}
    if isinstance(task, TextModelling):
        inputs = np.array([END if task.stream else START, *ids])
        inner, calls = _language_attention(task.network, inputs, choices.tokens)
        views |= inner
    return Findings(text, model.predict(text), views), calls


def inspect_frames(model: Model, task: FrameModelling, given: Any) -> tuple[Findings, Calls]:
    """An array with a frame in each row, or frames as text."""
    channels = task.settings.channels or 1
    given = parse_frames(given, channels) if isinstance(given, str) else np.asarray(given)
    frames = FrameSource([given]).read("test", None, channels).sequences[0]
    refuse_long(len(frames), unit="frames")
    inputs = frame_inputs(frames)
    stepper = LanguageStepper(task.network, inputs[None, :1])
    log_odds = np.stack([on_host(stepper.step(fed[None, None], at))[0, 0] for at, fed in enumerate(inputs)])
    names = [str(number) for number in range(1, len(frames) + 1)]
    roll = Matrix(
        title="Frames",
        note="The probability that each channel is on, given the frames before. Dots mark those that were.",
        rows=[str(channel) for channel in range(channels)],
        columns=[*names, "⟨next⟩"],
        row_label="channel",
        column_label="frame",
        weights=((1 + np.tanh(log_odds / 2)) / 2).T[None, None],
        marks=[(channel, frame) for frame, channel in np.argwhere(frames).tolist()],
    )
    views, calls = _language_attention(task.network, inputs, names)
    (record,) = model.predict([frames], details=True)
    text = " | ".join(" ".join(map(str, np.flatnonzero(frame))) for frame in frames)
    return Findings(text, record["output"], {"frames": roll, **views}, record["formatted"]), calls


def _language_attention(network: LanguageModel, inputs: np.ndarray, names: list[str]) -> tuple[Views, Calls]:
    """A model without recurrence is shown its last window."""
    kept = slice(-network.window if network.zero_state(1) is None else None, None)
    _, calls = trace(network, network.tensor(inputs[kept]), Layout([len(inputs[kept])], network.device))
    views = attention_views(calls, (), [START_NAME, *names][kept], [*names, "⟨next⟩"][kept])
    if len(inputs[kept]) < len(inputs):
        cut = f"The model's window holds only the last {network.window} tokens."
        views = {name: replace(view, note=f"{view.note} {cut}") for name, view in views.items()}
    return views, calls
