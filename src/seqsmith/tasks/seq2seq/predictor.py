"""`predict`, `evaluate` and `score`, for one model or an ensemble."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import Pairs, read_inputs, read_pairs
from seqsmith.generation.options import DECODING_OPTIONS, Decoding
from seqsmith.generation.outputs import Member, pooled_scores, score_targets, share_vocabulary, write_outputs
from seqsmith.generation.phrases import PHRASE_OPTIONS, Phrases
from seqsmith.generation.reranking import ADVICE_OPTIONS, Advice
from seqsmith.tasks.base import InputKind
from seqsmith.tasks.options import FORM_OF_A_FILE, pop_count, split_options
from seqsmith.tasks.seq2seq.evaluation import score_outputs, with_perplexity
from seqsmith.tasks.seq2seq.examples import one_target_each
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings

_READING, _SCORING = tuple(ReadOptions.model_fields), ("tokenizer", "lowercase")


class Seq2SeqPredictor:
    """`settings` are those of the first member, and give the defaults."""

    input_kind: ClassVar[InputKind] = "text"

    def __init__(self, members: Sequence[Member], settings: Seq2SeqSettings) -> None:
        self._members, self._settings = members, settings
        self._pools = not share_vocabulary(members)
        if len({member.encoding.writes_trees for member in members}) > 1:
            raise InputError("models that write trees cannot be combined with models that write text.")
        if self._pools:
            logger.info(
                "The models' target vocabularies differ, so they are combined on whole outputs, "
                "not token by token."
            )

    @classmethod
    def of_tasks(cls, tasks: Sequence[Any], weights: Sequence[float]) -> Self:
        shares = zip(tasks, weights, strict=True)
        return cls(
            [Member(task.network, task.encoding, weight) for task, weight in shares], tasks[0].settings
        )

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest, batch_size = pop_count(options, "nbest"), pop_count(options, "batch_size")
        reading, search, wording, advice = split_options(
            options, _READING, DECODING_OPTIONS, PHRASE_OPTIONS, ADVICE_OPTIONS
        )
        decoding = Decoding.parse(self._settings.search, search, nbest or 1, batch_size, self._advice(advice))
        as_trained = self._settings.data.model_copy(update={"format": self._settings.data.format or "pairs"})
        settings = ReadOptions.parse(merge({"detokenize": as_trained.detokenize}, reading))
        if settings.detokenize and self._members[0].encoding.writes_trees:
            raise InputError("detokenize would change the words of the trees. Leave it out.")
        pairs = read_inputs(inputs, settings, as_trained)
        found = write_outputs(self._members, pairs, Phrases.read(pairs, **wording), decoding)
        return [
            {"input": text, **candidates[0], **({"nbest": candidates} if nbest else {})}
            for text, candidates in zip(pairs.sources, found, strict=True)
        ]

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        batch_size = pop_count(options, "batch_size")
        reading, search, wording, advice, scoring = split_options(
            options, _READING, DECODING_OPTIONS, PHRASE_OPTIONS, ADVICE_OPTIONS, _SCORING
        )
        decoding = Decoding.parse(self._settings.search, search, 1, batch_size, self._advice(advice))
        rows = self._read_as_trained(data, reading)
        phrases = Phrases.read(rows, **wording)
        # Rows that must get the same output are decoded once.
        first_like: dict[object, int] = {}
        twins = [
            first_like.setdefault(row if decoding.search.samples else (source, phrases.demands(row)), row)
            for row, source in enumerate(rows.sources)
        ]
        decoded = list(first_like.values())
        found = write_outputs(self._members, rows.select(decoded), phrases.select(decoded), decoding)
        outputs = {row: best[0]["output"] for row, best in zip(decoded, found, strict=True)}
        scores = score_outputs(rows, [outputs[row] for row in twins], **scoring)
        if rows.format == "conversations":
            pairs = one_target_each(rows)
            totals = [record["log_probability"] for record in self._log_probabilities(pairs, batch_size)]
            scores = with_perplexity(scores, totals, pairs)
        return scores

    def score(self, data: Any, **options: Any) -> list[dict[str, Any]]:
        batch_size = pop_count(options, "batch_size")
        (reading,) = split_options(options, _READING)
        pairs = one_target_each(self._read_as_trained(data, reading))
        records = self._log_probabilities(pairs, batch_size)
        return [
            {"source": source, "target": targets[0], **record}
            for source, targets, record in zip(pairs.sources, pairs.targets, records, strict=True)
        ]

    def _advice(self, options: SettingsTree) -> Advice | None:
        target = None if self._pools else self._members[0].encoding.target
        return Advice.parse(options, target) if options else None

    def _log_probabilities(self, pairs: Pairs, batch_size: int | None) -> list[dict[str, Any]]:
        return (pooled_scores if self._pools else score_targets)(self._members, pairs, batch_size)

    def _read_as_trained(self, data: Any, reading: SettingsTree) -> Pairs:
        """The kind of data and its named columns are as in training; the file's form is detected anew."""
        kept = self._settings.data.model_dump(exclude=FORM_OF_A_FILE)
        rows = read_pairs(data, ReadOptions.parse(merge(kept, reading)))
        if self._members[0].encoding.writes_trees and rows.format != "trees":
            raise InputError("this model writes trees, so its targets must be trees.", rows.origin)
        return rows
