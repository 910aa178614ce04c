"""`predict`, `evaluate` and `score`, for one model or an ensemble."""

from collections.abc import Sequence
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.settings import SettingsTree, merge
from seqsmith.data.pairs import Pairs, ReadSettings, read_inputs, read_pairs
from seqsmith.tasks.examples import warn_about
from seqsmith.tasks.options import FORM_OF_A_FILE, pop_count, split_options
from seqsmith.tasks.seq2seq.advice import ADVICE_OPTIONS, Advice
from seqsmith.tasks.seq2seq.consensus import Consensus
from seqsmith.tasks.seq2seq.decoding import DECODING_OPTIONS, Decoding
from seqsmith.tasks.seq2seq.evaluation import score_outputs, with_perplexity
from seqsmith.tasks.seq2seq.examples import is_blank, one_target_each
from seqsmith.tasks.seq2seq.phrases import PHRASE_OPTIONS, Phrases
from seqsmith.tasks.seq2seq.pooling import pooled_candidates, pooled_scores, share_vocabulary
from seqsmith.tasks.seq2seq.prediction import Candidate, Member, candidate, find_candidates, score_targets
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings

_READING, _SCORING = tuple(ReadSettings.model_fields), ("tokenizer", "lowercase")


class Seq2SeqPredictor:
    """`settings` are those of the first member, and give the defaults."""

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

    def predict(self, inputs: Any, **options: Any) -> list[dict[str, Any]]:
        nbest, batch_size = pop_count(options, "nbest"), pop_count(options, "batch_size")
        reading, search, wording, advice = split_options(
            options, _READING, DECODING_OPTIONS, PHRASE_OPTIONS, ADVICE_OPTIONS
        )
        decoding = Decoding.parse(self._settings.search, search, nbest or 1, batch_size, self._advice(advice))
        as_trained = self._settings.data.model_copy(update={"format": self._settings.data.format or "pairs"})
        settings = ReadSettings.parse(merge({"detokenize": as_trained.detokenize}, reading))
        if settings.detokenize and self._members[0].encoding.writes_trees:
            raise InputError("detokenize would change the words of the trees. Leave it out.")
        pairs = read_inputs(inputs, settings, as_trained)
        found = self._outputs(pairs, Phrases.read(pairs, **wording), decoding)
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
        found = self._outputs(rows.select(decoded), phrases.select(decoded), decoding)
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

    def _outputs(self, pairs: Pairs, phrases: Phrases, decoding: Decoding) -> list[list[Candidate]]:
        """Up to `nbest` outputs for each source. A blank source gets a blank output."""
        search = decoding.search
        if search.samples and any(phrases.required):
            raise InputError(
                "require and glossary need the beam search to place a phrase. Turn sampling off."
            )
        filled = [index for index, text in enumerate(pairs.sources) if not is_blank(text)]
        unmet = [i for i, text in enumerate(pairs.sources) if is_blank(text) and any(phrases.demands(i))]
        warn_about(
            pairs, unmet, "the input is blank, so its output is too, with no prefix or required phrase."
        )
        find = pooled_candidates if self._pools else find_candidates
        found = find(self._members, pairs.select(filled), phrases.select(filled), decoding)
        if search.mbr:
            consensus = Consensus(search.mbr_metric)
            found = [_by_consensus(candidates, consensus)[: decoding.nbest] for candidates in found]
        if decoding.advice is not None and decoding.reranked:
            found = [
                ranked[: decoding.nbest] for ranked in decoding.advice.rerank(pairs.select(filled), found)
            ]
        results = [[candidate("", 0.0, 0.0, capped=False)] for _ in pairs.sources]
        for index, candidates in zip(filled, found, strict=True):
            results[index] = candidates
        capped = [index for index in filled if results[index][0]["capped"]]
        limit = "max_length_ratio" if search.max_length is None else "max_length"
        warn_about(pairs, capped, f"the output reached its length cap (search.{limit}).")
        return results

    def _read_as_trained(self, data: Any, reading: SettingsTree) -> Pairs:
        """The kind of data and its named columns are as in training; the file's form is detected anew."""
        kept = self._settings.data.model_dump(exclude=FORM_OF_A_FILE)
        rows = read_pairs(data, ReadSettings.parse(merge(kept, reading)))
        if self._members[0].encoding.writes_trees and rows.format != "trees":
            raise InputError("this model writes trees, so its targets must be trees.", rows.origin)
        return rows


def _by_consensus(candidates: list[Candidate], consensus: Consensus) -> list[Candidate]:
    likeliest_first = sorted(candidates, key=lambda one: -one["score"])
    by_text = {one["output"]: one for one in reversed(likeliest_first)}
    ranked = consensus.ranked([one["output"] for one in likeliest_first])
    return [by_text[text] | {"utility": utility} for text, utility in ranked]
