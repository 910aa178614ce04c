"""Training text as words and as subwords, with alignments that several phrase tables can share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from seqsmith.data.batching import Indices, Sequences
from seqsmith.data.dataset import Dataset
from seqsmith.data.pairs import first_targets
from seqsmith.statistical.alignment import AlignmentSettings, Links, align_corpus
from seqsmith.statistical.phrase.extraction import AlignedCorpus
from seqsmith.statistical.phrase.table import joined, offsets_of, respelled, runs, select
from seqsmith.tasks.seq2seq.phrase.inputs import RARE
from seqsmith.tasks.seq2seq.phrase.language import Language, Stems, Subwords, learn_splitter
from seqsmith.tasks.seq2seq.phrase.predictor import PhrasePredictor
from seqsmith.tasks.seq2seq.phrase.settings import PhraseSettings
from seqsmith.tasks.seq2seq.supplements import Supplements
from seqsmith.text.choice import choose_subword_count
from seqsmith.text.splitters import JOINER

SOURCE, TARGET = 0, 1


class Cut(NamedTuple):
    """How words are made tokens. With neither, they stay whole."""

    subwords: int = 0
    stem: int = 0


WORDS = Cut()


@dataclass(frozen=True)
class Side:
    """One language, cut in one way."""

    language: Language
    text: Sequences  # the sentences, and then the dictionary's entries
    more_text: Sequences | None  # without translations
    widths: Indices  # of each token, in characters

    def ends(self) -> Indices:
        return np.cumsum(self.widths)


class Corpus:
    """It keeps each cut and each alignment that was asked for.

    If it is to continue `earlier` models, it makes the same tokens as they do.
    """

    def __init__(
        self,
        pairs: Dataset,
        supplements: Supplements,
        settings: PhraseSettings,
        threads: int,
        earlier: Sequence[PhrasePredictor] = (),
    ) -> None:
        self.origin, self.sentences, self._threads = pairs.origin, len(pairs), threads
        dictionary, monolingual = supplements
        targets, entries = first_targets(pairs), dictionary or pairs.select(())
        if earlier:
            source, target = (
                Language(one.spacing, one.truecaser, {})
                for one in (earlier[0].system.source, earlier[0].system.target)
            )
        else:
            source, target = (
                Language.learn(pairs["source"], settings.source),
                Language.learn(targets, settings.target),
            )
        source_text = _read(source, pairs["source"], entries["source"])
        target_text = _read(target, targets, first_targets(entries))
        if settings.source.split_compounds and settings.table.moses is None:
            source, source_text = source.with_compounds_split(source_text, target)
        more_text = monolingual and target.absorb(monolingual["text"])
        self._sides = {
            (SOURCE, WORDS): Side(source, source_text, None, _widths(source, source_text)),
            (TARGET, WORDS): Side(target, target_text, more_text or None, _widths(target, target_text)),
        }
        self.usual_subwords = choose_subword_count(targets, math.inf)
        self._subwords = {
            one.settings.target.subwords: cutter
            for one in earlier
            if isinstance(cutter := one.system.target.cutter, Subwords)
        }
        self._links: dict[tuple[Cut, Cut, AlignmentSettings], tuple[Indices, Indices]] = {}

    def side(self, side: int, cut: Cut = WORDS) -> Side:
        if (side, cut) not in self._sides:
            whole = self._sides[side, WORDS]
            cutter = Stems(cut.stem) if cut.stem else self._learned_subwords(cut.subwords)
            language, spellings = whole.language.with_cutter(cutter, self.counts(whole))
            text, more_text = respelled(whole.text, spellings), whole.more_text
            widths = whole.widths if cut.stem else _widths(language, text)
            self._sides[side, cut] = Side(
                language, text, more_text and respelled(more_text, spellings), widths
            )
        return self._sides[side, cut]

    def _learned_subwords(self, size: int) -> Subwords:
        """Both languages share them, so that names and loanwords are cut alike."""
        if size not in self._subwords:
            sides = self.side(SOURCE), self.side(TARGET)
            self._subwords[size] = Subwords(learn_splitter([(one.language, one.text) for one in sides], size))
        return self._subwords[size]

    def counts(self, side: Side) -> Indices:
        """How often each token occurs. One that the dictionary has is never rare."""
        counts = side.text.counts(len(side.language.ids))
        counts[side.text.ids[side.text.lengths[: self.sentences].sum() :]] += RARE
        return counts

    def target_sentences(self, cut: Cut) -> Sequences:
        return select(self.side(TARGET, cut).text, np.arange(self.sentences))

    def cuts_to_align(self) -> list[tuple[Cut, Cut]]:
        """The most useful first. Each errs in its own way, so a phrase pair that several find is sound."""
        coarse, fine = Cut(self.usual_subwords), Cut(self.usual_subwords // 4)
        return [(WORDS, WORDS), (coarse, coarse), (WORDS, fine), (WORDS, coarse), (fine, fine)]

    def links(self, source: Cut, target: Cut, settings: AlignmentSettings) -> tuple[Indices, Indices]:
        """The two ends of each link, with tokens numbered through the corpus."""
        if (source, target, settings) not in self._links:
            first, second = self.side(SOURCE, source), self.side(TARGET, target)
            words = list(first.language.ids), list(second.language.ids)
            links = align_corpus(first.text, second.text, *words, settings, self._threads)
            self._links[source, target, settings] = _through_corpus(
                links, first.text, second.text, self.sentences
            )
        return self._links[source, target, settings]

    def aligned(
        self, source: Side, target: Side, alignments: int, settings: AlignmentSettings
    ) -> AlignedCorpus:
        """These sides, repeated for each of the first `cuts_to_align`, and with the links that it gives."""
        sources, targets = [], []
        for copy, cuts in enumerate(self.cuts_to_align()[:alignments]):
            links = self.links(*cuts, settings)
            for side, own in enumerate((source, target)):
                links = _projected(links, side, self.side(side, cuts[side]).ends(), own.ends())
            distinct = np.unique(links[SOURCE] << 32 | links[TARGET])
            sources.append((distinct >> 32) + copy * len(source.text.ids))
            targets.append((distinct & 0xFFFFFFFF) + copy * len(target.text.ids))
        texts = joined(*[source.text] * alignments), joined(*[target.text] * alignments)
        return AlignedCorpus.of_tokens(*texts, np.concatenate(sources), np.concatenate(targets))


def _widths(language: Language, text: Sequences) -> Indices:
    return np.array([len(token.removesuffix(JOINER)) or 1 for token in language.ids])[text.ids]


def _read(language: Language, sentences: Sequence[str], entries: Sequence[str]) -> Sequences:
    """An entry of a dictionary is no sentence, so its first word keeps its case."""
    words = chain(map(language.words, sentences), map(language.spacing.split, entries))
    return Sequences.pack(map(language.number, words))


def _through_corpus(
    links: Links, source: Sequences, target: Sequences, sentences: int
) -> tuple[Indices, Indices]:
    """The links by token. An entry of the dictionary in which the aligner found none is linked as a whole."""
    sizes, starts = np.diff(links.offsets), [offsets_of(text.lengths)[:-1] for text in (source, target)]
    bare = sentences + np.flatnonzero(sizes[sentences:] == 0)
    widths = np.repeat(target.lengths[bare], source.lengths[bare])
    sources = np.repeat(runs(starts[SOURCE][bare], source.lengths[bare]), widths)
    targets = runs(np.repeat(starts[TARGET][bare], source.lengths[bare]), widths)
    return (
        np.append(np.repeat(starts[SOURCE], sizes) + links.source, sources),
        np.append(np.repeat(starts[TARGET], sizes) + links.target, targets),
    )


def _projected(
    links: tuple[Indices, Indices], side: int, ends: Indices, new_ends: Indices
) -> tuple[Indices, Indices]:
    """The links, with each token of one side replaced by those of another cut that overlap it."""
    tokens = links[side]
    firsts = np.searchsorted(new_ends, np.append(0, ends)[tokens], "right")
    counts = np.searchsorted(new_ends, ends[tokens]) + 1 - firsts
    own, other = runs(firsts, counts), np.repeat(links[1 - side], counts)
    return (own, other) if side == SOURCE else (other, own)
