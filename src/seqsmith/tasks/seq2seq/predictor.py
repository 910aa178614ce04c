"""Predicting and scoring with an encoder-decoder, trained or exported, or with an ensemble of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger
from seqsmith.core.threads import Runner
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import is_blank, kind_of, one_target_each
from seqsmith.generation.encoding import Encoding
from seqsmith.generation.options import DECODING_OPTIONS, Decoding
from seqsmith.generation.outputs import as_records, score_targets, share_vocabulary, write_outputs
from seqsmith.generation.phrases import PHRASE_OPTIONS, Phrases
from seqsmith.generation.reranking import RERANKING_OPTIONS
from seqsmith.generation.search import EnsembleMember, Translator
from seqsmith.storage.folder import Arrays
from seqsmith.tasks.predictor import Options, Record
from seqsmith.tasks.seq2seq.edits import EditEncoding
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.tasks.seq2seq.text.predictor import SentencePredictor, read_profile
from seqsmith.tasks.seq2seq.text.profile import Profile
from seqsmith.tasks.seq2seq.text.settings import TEXT_OPTIONS
from seqsmith.text.splitters import SPACE_MARK
from seqsmith.text.tokenizer import ReadFile, Tokenizer

_ABOUT_LETTERS = (*PHRASE_OPTIONS, "lm", "min_length", "max_length", "no_repeat_ngram")
_NO_EDITS = (
    "{} needs a network that writes letters, and this one writes edits. Train one without model.edits."
)


def read_tokenizers(settings: Seq2SeqSettings, read: ReadFile) -> tuple[Tokenizer, Tokenizer]:
    """The source's and the target's tokenizer, from a model folder."""
    target = Tokenizer.from_files("target", read, settings.target)
    shared = settings.model.shared_vocabulary
    return target if shared else Tokenizer.from_files("source", read, settings.source), target


def stored_profile(settings: Seq2SeqSettings, source: Tokenizer, read: ReadFile) -> Profile:
    """Of a model that has none, the vocabularies and the validation score show whether it translates."""
    has_subwords = settings.source.tokens == settings.target.tokens == "subword"
    is_plain = settings.data.format in (None, "pairs") and settings.metric in ("bleu", "chrf")

    def tokens() -> dict[str, int]:  # a piece inside a word keeps a hyphen, so it is no word
        return {piece[1:] if piece[0] == SPACE_MARK else f"-{piece}": 1 for piece in source.pieces}

    return read_profile(
        read, settings.text, tokens, has_subwords and is_plain and not settings.model.copy_source
    )


class Seq2SeqPredictor(SentencePredictor):
    predict_options = (*DECODING_OPTIONS, *PHRASE_OPTIONS, *RERANKING_OPTIONS, *TEXT_OPTIONS)
    model_options: ClassVar[Mapping[str, str]] = {"lm": "lm", "reverse": "seq2seq"}
    can_compile = True
    settings: Seq2SeqSettings

    def __init__(
        self,
        settings: Seq2SeqSettings,
        source: Tokenizer,
        target: Tokenizer,
        network: Translator | None,
        profile: Profile,
    ) -> None:
        self.settings, self.network, self.profile = settings, network, profile
        kind = EditEncoding if settings.model.edits else Encoding
        self.encoding = kind(source, target, settings.model.max_length, settings.model.copy_source)
        self.writes_trees, self.writes_edits = self.encoding.writes_trees, settings.model.edits

    def fits(self, text: str) -> bool:
        if not self._ensemble:  # it is asked twice for every line
            return self.encoding.fits(text)
        return all(member.encoding.fits(text) for member, _ in self.members)

    def with_members(self, predictors: Sequence[Any], weights: Sequence[float]) -> Self:
        if len({predictor.writes_trees for predictor in predictors}) > 1:
            raise InputError("models that write trees cannot be combined with models that write text.")
        combined = super().with_members(predictors, weights)
        if not share_vocabulary(combined._search_members()):
            logger.info(
                "The models' target vocabularies differ, so they are combined on whole outputs, "
                "not token by token."
            )
        return combined

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        decoding = self._decoding(options)
        found = write_outputs(self._search_members(), data, Phrases.read(data, options), decoding)
        return as_records(data["source"], found, "nbest" in options)

    def outputs(self, data: Dataset, options: Options) -> list[str]:
        decoding = self._decoding(options)
        return self._outputs(data, Phrases.read(data, options), decoding)

    def _outputs(self, data: Dataset, phrases: Phrases, decoding: Decoding) -> list[str]:
        found = write_outputs(self._search_members(), data, phrases, replace(decoding, scored=False))
        return [candidates[0]["output"] for candidates in found]

    def best_outputs(self, data: Dataset, options: Options) -> list[str]:
        """The output for each pair of a test set. Rows that must get the same output are decoded once."""
        self._check_references(data)
        decoding, phrases = self._decoding(options), Phrases.read(data, options)
        first_rows: dict[object, int] = {}
        firsts = [
            first_rows.setdefault(row if decoding.search.samples else (source, phrases.demands(row)), row)
            for row, source in enumerate(data["source"])
        ]
        rows = list(first_rows.values())
        found = self._outputs(data.select(rows), phrases.select(rows), decoding)
        outputs = dict(zip(rows, found, strict=True))
        return [outputs[row] for row in firsts]

    def score(self, data: Dataset, options: Options) -> list[Record]:
        self._check_references(data)
        if self.writes_edits:
            raise InputError(_NO_EDITS.format("scoring given text"))
        for member, _ in self.members:
            member.encoding.require_fit(data, sources=not self.settings.text.truncate)
        return score_targets(self._search_members(), one_target_each(data), options.get("batch_size"))

    def log_probabilities(
        self, data: Dataset, outputs: Sequence[Sequence[str]], batch_size: int | None
    ) -> list[dict[str, Record]]:
        """For each source, by text, the totals of outputs that another model wrote. A blank source has 0."""
        totals: list[dict[str, Record]] = [
            {text: {"log_probability": 0.0} for text in own} for own in outputs
        ]
        asked = [
            (row, text) for row, own in enumerate(totals) for text in own if not is_blank(data["source"][row])
        ]
        pairs = data.select(row for row, _ in asked).with_columns(targets=[[text] for _, text in asked])
        with held_notices():  # of symbols that the other model copied
            records = score_targets(self._search_members(), pairs, batch_size) if asked else []
        for (row, text), record in zip(asked, records, strict=True):
            totals[row][text] = {name: record[name] for name in record if name.endswith("log_probability")}
        return totals

    def shares_vocabulary(self, other: Self) -> bool:
        return share_vocabulary(self._search_members() + other._search_members())

    def files(self) -> dict[str, bytes]:
        source, target = self.encoding.source, self.encoding.target
        files = target.files("target") | ({} if source is target else source.files("source"))
        return files if self.settings.text.split is None else files | self.profile.files()

    def compile(self, arrays: Arrays, threads: int | None = None) -> Runner:
        from seqsmith.runtime.cpu.translator import CompiledTranslator, TranslatorShape

        settings, model, encoding = self.settings, self.settings.model, self.encoding
        symbols = None if model.shared_vocabulary else len(encoding.source), len(encoding.target)
        shape = TranslatorShape(
            settings.encoder, settings.decoder, *symbols, model.tie_output, model.copy_source, model.edits
        )
        return CompiledTranslator(shape, arrays, threads)

    def _search_members(self) -> list[EnsembleMember]:
        return [EnsembleMember(member.runner, member.encoding, weight) for member, weight in self.members]

    def _decoding(self, options: Options) -> Decoding:
        if self.writes_edits and (refused := sorted(options.keys() & _ABOUT_LETTERS)):
            raise InputError(_NO_EDITS.format(refused[0]))
        target = self.encoding.target if share_vocabulary(self._search_members()) else None
        return Decoding.parse(self.settings.search, options, target)

    def _check_references(self, data: Dataset) -> None:
        if self.writes_trees and kind_of(data) != "trees":
            raise InputError("this model writes trees, so its targets must be trees.", data.origin)
