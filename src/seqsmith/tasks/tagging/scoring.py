"""A tagger's outputs for data with references, and their scores: of tags, or of spans at offsets."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from statistics import mode
from typing import Any

from seqsmith.core.errors import InputError
from seqsmith.data.annotated import spans_for
from seqsmith.data.dataset import Dataset
from seqsmith.data.offsets import cuts_word
from seqsmith.data.output_files import one_for_each
from seqsmith.data.spans import OUTSIDE, TagSpelling, detect_scheme, spans_of, standard_tags
from seqsmith.data.tag_columns import column_names, each_column
from seqsmith.metrics.classes import scores_by_class
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.tagging import SPAN_METRICS, offset_measures, span_classes, span_set, tag_measures
from seqsmith.tasks.predictor import Options
from seqsmith.tasks.tagging.annotations import SpanSplitter, covering, is_annotated, texts_with_spans
from seqsmith.tasks.tagging.inference import Path
from seqsmith.tasks.tagging.lemmas import is_missing
from seqsmith.tasks.tagging.predictor import TagPredictor
from seqsmith.tasks.tagging.records import found_spans
from seqsmith.tasks.tagging.schema import InputSentence
from seqsmith.tasks.tagging.tagset import TagSet, in_standard_spelling, refuse_stray_tags

RANKED = ("f1", "precision", "recall")
_FEWEST_SENTENCES_TO_JUDGE = 11


def to_score(data: Dataset, spans: bool, lemmas: bool, usual: TagSpelling | None = None) -> Dataset:
    """One column of references, whose `info` says whether they are "spans" or "lemmas"."""
    if spans:
        data = in_standard_spelling(data, usual)
        if detect_scheme(data["tags"]):
            refuse_stray_tags(data)
    return data.with_info(spans=spans, lemmas=lemmas)


def score_name(column: str, score: str) -> str:
    """Such as `upos_accuracy` or `column4_f1`."""
    return f"{'column' * column.isdecimal()}{column}_{score}"


def _references(data: Dataset) -> list[list[Any]]:
    """A column's tags, with None for a lemma that is not given."""
    if not data.info["lemmas"]:
        return list(data["tags"])
    return [
        [None if is_missing(word, lemma) else lemma for word, lemma in zip(words, lemmas, strict=True)]
        for words, lemmas in zip(data["words"], data["tags"], strict=True)
    ]


def column_measures(data: Dataset, outputs: list[Any]) -> dict[str, Measure]:
    """The scores of one column. Words whose lemma is not given do not count."""
    references = _references(data)
    if data.info["lemmas"]:
        outputs, references = (
            [
                [tag for tag, wanted in zip(tags, own, strict=True) if wanted is not None]
                for tags, own in zip(side, references, strict=True)
            ]
            for side in (outputs, references)
        )
    return tag_measures(outputs, references, data.info["spans"])


class ColumnScoring:
    """For one column of references. An output is a sentence's tags."""

    def outputs(self, predictor: TagPredictor, data: Dataset, options: Options) -> list[Any]:
        (index,), paths = predictor.columns.matching(data), predictor.paths(data["words"], options)
        return _decoded(predictor.columns[index], [own[index] for own in paths], data)

    def measure(self, data: Dataset, outputs: list[Any]) -> dict[str, Measure]:
        return column_measures(data, outputs)

    def rankable(self, data: Dataset) -> list[str]:
        return [*(RANKED if data.info["spans"] else ()), "accuracy"]

    def details(self, predictor: TagPredictor, data: Dataset, outputs: list[Any]) -> dict[str, Any]:
        """What a report has beside the scores."""
        _note_unseen_tags(predictor, data)
        return {"classes": span_classes(outputs, data["tags"])} if data.info["spans"] else {}

    def baseline(self, train: Dataset, data: Dataset) -> list[Any]:
        """Each word's commonest tag. A new word gets the commonest of all, or is its own lemma."""
        tags = list(
            chain.from_iterable(standard_tags(train["tags"]) if data.info["spans"] else train["tags"])
        )
        counts = Counter(zip(chain.from_iterable(train["words"]), tags, strict=True))
        usual, commonest = dict(sorted(counts, key=counts.__getitem__)), mode(tags)
        return [
            [usual.get(word, word if data.info["lemmas"] else commonest) for word in words]
            for words in data["words"]
        ]

    def class_pairs(self, data: Dataset, outputs: list[Any]) -> Iterable[tuple[str, str]]:
        return zip(chain(*data["tags"]), chain(*outputs), strict=True)

    def confidences(self, predictor: TagPredictor, data: Dataset) -> list[float]:
        """The probability of all of a sentence's tags."""
        scored, paths = predictor.columns.matching(data), predictor.paths(data["words"], {})
        return [math.exp(sum(own[index].conditional.sum() for index in scored)) for own in paths]

    def references(self, data: Dataset) -> list[Any]:
        """In the form of outputs."""
        return list(data["tags"])

    def given_outputs(self, found: Dataset, data: Dataset) -> list[Any]:
        """Another system's outputs, which were read as data."""
        for row, words in enumerate(one_for_each(list(found["words"]), found.origin, data, "sentences")):
            if words != data["words"][row]:
                cause = f"these are not the words of sentence {row + 1} of {data.origin}."
                raise found.error(row, f"{cause} Tags can be compared only on the same words.")
        return list(
            (in_standard_spelling(found, data.info["spelling"]) if data.info["spans"] else found)["tags"]
        )

    def show(self, data: Dataset, row: int, output: Any) -> str:
        written = data.info["spelling"].written if data.info["spans"] else str
        pairs = zip(data.original("words")[row], output, strict=True)
        return " ".join(word if tag == OUTSIDE else f"{word}/{written(tag)}" for word, tag in pairs)


class SeveralScoring(ColumnScoring):
    """An output lists a sentence's tags for each column. `accuracy` counts the words right in all."""

    def outputs(self, predictor: TagPredictor, data: Dataset, options: Options) -> list[Any]:
        paths = predictor.paths(data["words"], options)
        return _transposed(
            _decoded(predictor.columns[index], [own[index] for own in paths], column)
            for index, column in zip(predictor.columns.matching(data), each_column(data), strict=True)
        )

    def measure(self, data: Dataset, outputs: list[Any]) -> dict[str, Measure]:
        measures, columns = dict[str, Measure](), each_column(data)
        for name, column, own in zip(column_names(data), columns, _transposed(outputs), strict=True):
            found = column_measures(column, own)
            measures |= {score_name(name, score): found[score] for score in _scores_of(column)}
        are_right = [
            [
                all(wanted in (None, tag) for tag, wanted in zip(*word, strict=True))
                for word in zip(_transposed(output), _transposed(references), strict=True)
            ]
            for output, references in zip(outputs, _transposed(map(_references, columns)), strict=True)
        ]
        words: list[Any] = [[True] * len(own) for own in are_right]
        return measures | tag_measures(are_right, words, spans=False)  # type: ignore[arg-type]

    def rankable(self, data: Dataset) -> list[str]:
        columns = zip(column_names(data), each_column(data), strict=True)
        return ["accuracy", *(score_name(name, score) for name, one in columns for score in _scores_of(one))]

    def details(self, predictor: TagPredictor, data: Dataset, outputs: list[Any]) -> dict[str, Any]:
        _note_unseen_tags(predictor, data)
        classes = {
            f"{name} {label}": scores
            for name, column, own in zip(
                column_names(data), each_column(data), _transposed(outputs), strict=True
            )
            if column.info["spans"]
            for label, scores in span_classes(own, column["tags"]).items()
        }
        return {"classes": classes} if classes else {}

    def baseline(self, train: Dataset, data: Dataset) -> list[Any]:
        return _transposed(map(super().baseline, each_column(train), each_column(data)))

    def references(self, data: Dataset) -> list[Any]:
        return _transposed(column["tags"] for column in each_column(data))

    def given_outputs(self, found: Dataset, data: Dataset) -> list[Any]:
        return _transposed(map(super().given_outputs, each_column(found), each_column(data)))

    def show(self, data: Dataset, row: int, output: Any) -> str:
        return " ".join(map("/".join, zip(data.original("words")[row], *output, strict=True)))


class OffsetScoring(ColumnScoring):
    """For span annotations. An output lists `[label, start, end]`, and is right only to the character."""

    def _tagged(
        self, predictor: TagPredictor, data: Dataset, options: Options
    ) -> Iterator[tuple[InputSentence, TagSet, Path]]:
        if not (tags := predictor.columns.chained[0]).scheme:
            raise InputError(
                "it holds spans, but the model's tags mark none. Give it tagged words.", data.origin
            )
        texts = Dataset.of(input=data.extra["text"], frame=[None] * len(data)).normalised()
        inputs, index = predictor.inputs(texts, options), list(predictor.columns).index(tags)
        for one, paths in zip(inputs, predictor.tag(inputs, options), strict=True):
            yield one, tags, paths[index]

    def outputs(self, predictor: TagPredictor, data: Dataset, options: Options) -> list[Any]:
        return [
            [[span["label"], span["start"], span["end"]] for span in found_spans(*tagged)]
            for tagged in self._tagged(predictor, data, options)
        ]

    def measure(self, data: Dataset, outputs: list[Any]) -> dict[str, Measure]:
        return offset_measures(outputs, data.extra["spans"])

    def class_pairs(self, data: Dataset, outputs: list[Any]) -> Iterator[tuple[str, str]]:
        """A span is taken for one with the same offsets, or else for none."""
        for found, wanted in zip(map(span_set, outputs), map(span_set, data.extra["spans"]), strict=True):
            yield from ((span.label, span.label) for span in sorted(found & wanted))
            wrong = sorted(wanted - found), sorted(found - wanted)
            for place in sorted({span[1:] for span in found ^ wanted}):
                labels = ([span.label for span in side if span[1:] == place] for side in wrong)
                yield from zip_longest(*labels, fillvalue="")

    def confidences(self, predictor: TagPredictor, data: Dataset) -> list[float]:
        """That of each text's surest mistake: the probability of the tags at a wrong or a missed span."""
        surest = []
        for (one, tags, path), wanted in zip(
            self._tagged(predictor, data, {}), data.extra["spans"], strict=True
        ):
            found = span_set((own["label"], own["start"], own["end"]) for own in found_spans(one, tags, path))
            wrong = (covering(one.offsets, span) for span in found ^ span_set(wanted))
            sure = (path.probability(first, after) for _, first, after in wrong if first < after)
            surest.append(max(sure, default=0.0))
        return surest

    def rankable(self, data: Dataset) -> list[str]:
        return list(RANKED)

    def details(self, predictor: TagPredictor, data: Dataset, outputs: list[Any]) -> dict[str, Any]:
        found, wanted = (
            {(row, *span) for row, spans in enumerate(side) for span in span_set(spans)}
            for side in (outputs, data.extra["spans"])
        )
        known, texts = {name[2:] for name in predictor.columns.chained[0].names}, data.extra["text"]
        data.warn(
            (row for row, label, _, _ in wanted if label not in known),
            "a label never seen in training counts as an error.",
        )
        cut = [row for row, _, *ends in wanted - found if any(cuts_word(texts[row], end) for end in ends)]
        data.warn(cut, f"missed spans that cut a word: {len(cut):,}. Only exact offsets count.")
        return {
            "classes": scores_by_class(
                *([span[1] for span in side] for side in (found & wanted, found, wanted))
            )
        }

    def baseline(self, train: Dataset, data: Dataset) -> list[Any]:
        words = map(SpanSplitter().words_in, data.extra["text"])
        return [
            [[label, own[first][0], own[after - 1][1]] for label, first, after in spans_of(tags)]
            for own, tags in zip(words, super().baseline(train, data), strict=True)
        ]

    def references(self, data: Dataset) -> list[Any]:
        return list(data.extra["spans"])

    def given_outputs(self, found: Dataset, data: Dataset) -> list[Any]:
        if not is_annotated(found):
            raise InputError("give the outputs as spans at offsets, as the references are.", found.origin)
        return [list(map(list, own)) for own in spans_for(texts_with_spans(data), texts_with_spans(found))]

    def show(self, data: Dataset, row: int, output: Any) -> str:
        text = data.extra["text"][row]
        return " ".join(f"[{text[start:end]}]{label}" for label, start, end in output) or "(no span)"


def scoring_for(data: Dataset) -> ColumnScoring:
    if is_annotated(data):
        return OffsetScoring()
    return SeveralScoring() if len(column_names(data)) > 1 else ColumnScoring()


def _transposed(rows: Iterable[Sequence[Any]]) -> list[list[Any]]:
    return list(map(list, zip(*rows, strict=True)))


def _scores_of(column: Dataset) -> tuple[str, ...]:
    return SPAN_METRICS if column.info["spans"] else ("accuracy",)


def _decoded(tags: TagSet, paths: list[Path], data: Dataset) -> list[list[str]]:
    """Spans are written in the scheme of the references, and in the standard spelling."""
    scheme = tags.scheme and detect_scheme(data["tags"])
    found = [tags.decode(path.ids, words, scheme) for path, words in zip(paths, data["words"], strict=True)]
    return standard_tags(found) if data.info["spans"] and not tags.scheme else found


def _note_unseen_tags(predictor: TagPredictor, data: Dataset) -> None:
    for index, column in zip(predictor.columns.matching(data), each_column(data), strict=True):
        if (tags := predictor.columns[index]).is_lemma:
            continue
        encoded = map(tags.encode, column["tags"], column["words"])
        unseen = [row for row, ids in enumerate(encoded) if -1 in ids]
        if len(unseen) == len(data) >= _FEWEST_SENTENCES_TO_JUDGE:
            cause = "every sentence has a tag that the model never saw. Choose the right --column."
            raise InputError(cause, data.origin)
        place = f" in column {tags.name}" * (len(predictor.columns) > 1)
        data.warn(unseen, f"a tag never seen in training counts as an error{place}.")
