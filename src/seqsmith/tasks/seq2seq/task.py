"""The `seq2seq` task."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import torch

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge, suggest
from seqsmith.data.batching import Sequences
from seqsmith.data.pairs import Pairs, ReadSettings, read_inputs, read_pairs
from seqsmith.data.tokenizer import ReadFile, Tokenizer, sample
from seqsmith.models.assembly import build_stacks
from seqsmith.models.encoder_decoder import EncoderDecoder
from seqsmith.search import Hypothesis, SearchSettings
from seqsmith.tasks.base import Task
from seqsmith.tasks.seq2seq import defaults
from seqsmith.tasks.seq2seq.evaluation import score_outputs
from seqsmith.tasks.seq2seq.examples import (
    first_targets,
    hold_out,
    is_blank,
    one_target_each,
    validation_sample,
    warn_about,
    without_blanks,
)
from seqsmith.tasks.seq2seq.inference import score_all, search_all
from seqsmith.tasks.seq2seq.objective import EncodedPairs, Seq2SeqObjective
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.summary import describe
from seqsmith.tasks.seq2seq.tokenizers import grow_tokenizers, learn_tokenizers

_COUNTED_TARGETS = 10_000  # for the symbols' frequencies
_METRIC_OPTIONS = ("tokenizer", "lowercase")
_NO_OUTPUT = {"output": "", "score": 0.0, "log_probability": 0.0, "capped": False}


class Seq2Seq(Task):
    Settings = Seq2SeqSettings
    settings: Seq2SeqSettings
    network: EncoderDecoder

    def __init__(self, settings: Seq2SeqSettings, source: Tokenizer, target: Tokenizer) -> None:
        self.settings, self.source, self.target = settings, source, target
        self.network = EncoderDecoder(
            *build_stacks(settings.encoder, settings.decoder),
            None if settings.model.shared_vocabulary else len(source),
            len(target),
            settings.model.tie_output,
        )

    @classmethod
    def check(cls, request: SettingsTree, initial: Self | None) -> None:
        defaults.check(defaults.expand(request, initial.settings if initial else None))

    @classmethod
    def read(cls, train: Any, valid: Any, request: SettingsTree) -> tuple[Pairs, Pairs]:
        settings = Seq2SeqSettings.parse(request)
        pairs = without_blanks(read_pairs(train, settings.data))
        if valid is None:
            return hold_out(pairs, settings.seed)
        return pairs, without_blanks(read_pairs(valid, settings.data))

    @classmethod
    def create(cls, request: SettingsTree, train: Pairs, device: torch.device, initial: Self | None) -> Self:
        request = defaults.expand(request, initial.settings if initial else None)
        if initial is None:
            source, target = learn_tokenizers(
                request, train, defaults.readable_characters(request, train, device)
            )
        else:
            source, target = grow_tokenizers(initial.source, initial.target, train)
        task = cls(
            defaults.complete(request, train, source, target, device, initial is not None), source, target
        )
        targets, _ = target.encode(sample(first_targets(train), _COUNTED_TARGETS))
        task.network.set_prior(np.bincount(targets.ids, minlength=len(target)))
        if initial is not None:
            task.network.inherit(initial.network)
        return task

    @classmethod
    def restore(cls, settings: SettingsTree, read: ReadFile) -> Self:
        parsed = Seq2SeqSettings.parse(settings)
        target = Tokenizer.from_files("target", read, parsed.target)
        source = (
            target if parsed.model.shared_vocabulary else Tokenizer.from_files("source", read, parsed.source)
        )
        return cls(parsed, source, target)

    def files(self) -> dict[str, bytes]:
        return self.target.files("target") | (
            {} if self.source is self.target else self.source.files("source")
        )

    def objective(self, train: Pairs, valid: Pairs) -> Seq2SeqObjective:
        most = self.settings.model.max_length
        sources = self.source.encode(train.sources)[0]
        targets = self.target.encode(first_targets(train))[0]
        fits = np.maximum(sources.lengths, targets.lengths) <= most
        cause = f"more than {most:,} tokens on a side (model.max_length)"
        if not fits.any():
            raise InputError(f"every pair has {cause}. Raise that setting, or split the texts.", train.origin)
        warn_about(train, np.flatnonzero(~fits).tolist(), f"{cause}, so the pair is not used.")
        if not fits.all():
            sources, targets = sources.take(np.flatnonzero(fits)), targets.take(np.flatnonzero(fits))
        valid = validation_sample(valid)
        first_references = self.target.encode(first_targets(valid))[0]
        encoded_valid = EncodedPairs(
            self._encode_sources(valid, warn_unseen=False), self._cut(first_references, valid, "target")
        )
        for line in describe(
            self.settings, self.network, len(self.source), len(self.target), len(sources), len(valid)
        ):
            logger.info("%s", line)
        return Seq2SeqObjective(
            self.network,
            self.settings,
            self.target,
            EncodedPairs(sources, targets),
            encoded_valid,
            valid.targets,
        )

    def prepare_for_use(self) -> None:
        super().prepare_for_use()
        self.network.arrange_for_decoding()

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest, batch_size = _pop_count(options, "nbest"), _pop_count(options, "batch_size")
        reading, search = _split_options(options, ReadSettings.model_fields, SearchSettings.model_fields)
        pairs = read_inputs(inputs, ReadSettings.parse(reading), self.settings.data)
        records = []
        for text, candidates in zip(
            pairs.sources, self._search(pairs, search, nbest or 1, batch_size), strict=True
        ):
            records.append({"input": text, **candidates[0], **({"nbest": candidates} if nbest else {})})
        return records

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        batch_size = _pop_count(options, "batch_size")
        reading, search, scoring = _split_options(
            options, ReadSettings.model_fields, SearchSettings.model_fields, _METRIC_OPTIONS
        )
        rows = self._read_like_training(data, reading)
        distinct = rows.grouped()
        outputs = [candidates[0]["output"] for candidates in self._search(distinct, search, 1, batch_size)]
        return score_outputs(rows, dict(zip(distinct.sources, outputs, strict=True)), **scoring)

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        batch_size = _pop_count(options, "batch_size")
        (reading,) = _split_options(options, ReadSettings.model_fields)
        pairs = one_target_each(self._read_like_training(data, reading))
        targets, unseen = self.target.encode(first_targets(pairs))
        warn_about(pairs, list(unseen), "the target has a symbol never seen in training, scored as unknown.")
        targets = self._cut(targets, pairs, "target")
        log_probs = score_all(self.network, self._encode_sources(pairs), targets, batch_size)
        return [
            {
                "source": pairs.sources[index],
                "target": pairs.targets[index][0],
                "log_probability": float(values.sum(dtype=np.float64)),
                "tokens": self.target.spell(targets[index]),
                "token_log_probabilities": values.tolist(),
            }
            for index, values in enumerate(log_probs)
        ]

    def _read_like_training(self, data: Any, reading: SettingsTree) -> Pairs:
        """Columns that were chosen for training are chosen again; the form of the file is detected anew."""
        columns = self.settings.data.model_dump(include={"source_column", "target_column"})
        return read_pairs(data, ReadSettings.parse(merge(columns, reading)))

    def _cut(self, sequences: Sequences, pairs: Pairs, side: str) -> Sequences:
        most = self.settings.model.max_length
        too_long = np.flatnonzero(sequences.lengths > most).tolist()
        warn_about(pairs, too_long, f"the {side} is cut to its first {most:,} tokens (model.max_length).")
        return sequences.take(np.arange(len(sequences)), most) if too_long else sequences

    def _encode_sources(self, pairs: Pairs, warn_unseen: bool = True) -> Sequences:
        sources, unseen = self.source.encode(pairs.sources, approximate=True)
        if warn_unseen:
            examples = ", ".join(repr(symbol[:20]) for symbol in list(dict.fromkeys(unseen.values()))[:5])
            message = f"symbols never seen in training ({examples}) are read as a similar one, or as unknown."
            warn_about(pairs, list(unseen), message)
        return self._cut(sources, pairs, "source")

    def _search(
        self, pairs: Pairs, overrides: SettingsTree, nbest: int, batch_size: int | None
    ) -> list[list[dict[str, Any]]]:
        """Up to `nbest` distinct outputs for each source. A blank source gets a blank output."""
        settings = SearchSettings.parse(merge(self.settings.search.model_dump(), overrides))
        if nbest > settings.beam:
            if "beam" in overrides:
                raise InputError(f"nbest ({nbest}) cannot exceed the beam ({settings.beam}). Widen the beam.")
            settings = SearchSettings.parse(settings.model_dump() | {"beam": nbest})
        filled = [index for index, text in enumerate(pairs.sources) if not is_blank(text)]
        sources = self._encode_sources(pairs.select(filled))
        spare = nbest if nbest > 1 else 0  # different subwords can spell the same text
        found = search_all(
            self.network, sources, settings, self.settings.model.max_length, nbest + spare, batch_size
        )
        results = [[dict(_NO_OUTPUT)] for _ in pairs.sources]
        for index, hypotheses in zip(filled, found, strict=True):
            if not hypotheses:
                raise InputError("the model gives no finite probabilities: its weights are damaged.")
            results[index] = self._distinct(hypotheses)[:nbest]
        capped = [index for index in filled if results[index][0]["capped"]]
        warn_about(pairs, capped, "the output reached its length cap (search.max_length_ratio).")
        return results

    def _distinct(self, hypotheses: list[Hypothesis]) -> list[dict[str, Any]]:
        candidates: dict[str, dict[str, Any]] = {}
        for found in hypotheses:
            text = self.target.decode(found.tokens)
            record = {"output": text, "score": found.score, "log_probability": found.log_probability}
            candidates.setdefault(text, record | {"capped": found.capped})
        return list(candidates.values())


def _pop_count(options: dict[str, Any], name: str) -> int | None:
    value = options.pop(name, None)
    if value is not None and (not isinstance(value, int | np.integer) or value < 1):
        raise InputError(f"{name} must be a whole number of at least 1 (given {value!r})")
    return None if value is None else int(value)


def _split_options(options: dict[str, Any], *groups: Iterable[str]) -> list[SettingsTree]:
    """The given options, divided among groups of known names."""
    known = [name for group in groups for name in group]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in known:
            raise InputError(f"unknown option '{name}'. {suggest(name, known)}")
    return [{name: given[name] for name in group if name in given} for group in groups]
