"""Raw text to words, split as a tagger's training sentences were.

Text is parted at separators, and then into atoms: runs of letters and digits, and marks. The sentences'
habits say which marks stay with their neighbours. Last, known words that this breaks are joined again.
"""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Literal, Self

import regex

from seqsmith.text.boundaries import WORD_PART, Boundaries
from seqsmith.text.contractions import Contractions
from seqsmith.text.lexicon import Sentence, distinct_sentences, fold, hashed
from seqsmith.text.multiword import MultiwordTokens
from seqsmith.text.scripts import SEPARATOR, Offsets, graphemes, is_separator, is_unspaced

_IN_ADDRESS = r"[!-~--[()]]"
_BRACKETED = rf"\({_IN_ADDRESS}{{0,99}}\)"
_ATOM = regex.compile(
    rf"""(?:https?://|www\.) (?:{_IN_ADDRESS}|{_BRACKETED}){{0,2000}} (?:[A-Za-z0-9/=_]|{_BRACKETED})
       | [A-Za-z0-9][A-Za-z0-9._+\-]{{0,63}} @ [A-Za-z0-9\-]{{1,63}} (?:\.[A-Za-z0-9\-]+)+
       | (?:[\p{{Lu}}\p{{Ll}}]\.){{2,}}
       | {WORD_PART}+
       | [:;=]-?[()DP](?!{WORD_PART})
       | [.!?]{{2,}} | ([\-*=_~+<>`'…—\u1361])\1+
       | \X""",
    regex.V1 | regex.VERBOSE,
)
_WORD_PART = regex.compile(WORD_PART, regex.V1)
_CLITIC = regex.compile(r"\p{L}{1,7}['\p{Pd}]|(?:['\p{Pd}]\p{L}{1,6}){1,2}|\p{L}'\p{L}")
_IN_CLITICS, _LONGEST_CLITIC = regex.compile(r"['’\p{Pd}]"), 14
# A habit is named after its mark and what stands at each side: a letter (a), a digit (0), a letter of an
# unspaced script (u), or the word's edge (a space). It says whether they make one word. These hold unless
# the sentences show otherwise.
_USUAL = frozenset(
    [f"{left}{mark}{right}" for left in "a0" for mark in "-‐_.&·" for right in "a0"]
    + ["a'a", "a־a", "a״a", "a׳a", "0:0", "0/0", " #a", " @a"]
)
_IN_NUMBERS = frozenset(["0.0", "0,0", "0٫0", "0٬0"])
_ENGLISH_CLITICS = ("n't", "'s", "'m", "'d", "'re", "'ve", "'ll")  # for sentences without any apostrophe
_MOST_TOKENS = 1_000_000  # to learn from
_MOST_JOINED = 8  # parts of one word
# A mark that is a word of its own often had spaces around it, so it is weak evidence against joining.
_WEIGHT_OF_APART = 0.5


@dataclass(frozen=True)
class WordSplitter:
    """What a tagger has learned about the bounds of its words."""

    unit: Literal["words", "graphemes", "characters"] = "words"
    kept_separators: str = ""  # those that training has as words, or at the ends of its words
    habits: dict[str, bool] = field(default_factory=dict)
    clitics: Sequence[str] = _ENGLISH_CLITICS  # such as l', 's and n't, folded
    whole: Sequence[str] = ()  # the words to join again, hashed because they may be private
    most_parts: int = 1  # of a word in `whole`
    joins_chunks: bool = False  # whether one of them holds a separator
    boundaries: Boundaries | None = None
    contractions: Contractions = field(default_factory=Contractions)
    multiword: MultiwordTokens = field(default_factory=MultiwordTokens)

    @classmethod
    def learn(cls, sentences: Sequence[Sentence], ranges: Sequence[tuple[str, Sentence]] = ()) -> Self:
        """`ranges` are the form and the words of each multiword token in the sentences."""
        sample, tokens = [], 0
        for words in distinct_sentences(sentences):
            if tokens < _MOST_TOKENS:
                sample.append(words[:_MOST_TOKENS])
                tokens += len(words)
        counts = Counter(chain.from_iterable(sample))
        kept = _kept_separators(counts)
        if sum(count for word, count in counts.items() if len(graphemes(word)) == 1) >= 0.98 * counts.total():
            has_lone_marks = any(regex.match(r"\p{M}", word) for word in counts)
            return cls("characters" if has_lone_marks else "graphemes", kept)
        folded = [list(map(fold, words)) for words in sample]
        rules = cls("words", kept, _habits(folded), _clitics(folded))
        return replace(
            rules._with_exceptions(folded),
            boundaries=Boundaries.learn(sample),
            contractions=Contractions.learn(
                sentences, (parts for form, parts in ranges if "".join(parts) == form)
            ),
            multiword=MultiwordTokens.learn(sentences, ranges),
        )

    def _with_exceptions(self, sentences: list[list[str]]) -> Self:
        """With the words that these rules break, unless the sentences have them broken more often."""
        counts = Counter(chain.from_iterable(sentences))
        split = {word: tuple(word[start:end] for start, end in self.split(word)) for word in counts}
        split = {word: parts for word, parts in split.items() if 1 < len(parts) <= _MOST_JOINED}
        wanted, firsts = set(split.values()), {parts[0] for parts in split.values()}
        broken = Counter(
            parts
            for words in sentences
            for start, word in enumerate(words)
            if word in firsts
            for end in range(start + 2, min(len(words), start + _MOST_JOINED) + 1)
            if (parts := tuple(words[start:end])) in wanted
        )
        whole = [  # a clitic that was left on its word once is a slip
            word
            for word, parts in split.items()
            if counts[word] >= broken[parts] and (counts[word] > 1 or self._sets[0].isdisjoint(parts))
        ]
        return replace(
            self,
            whole=sorted(map(hashed, whole)),
            most_parts=max((len(split[word]) for word in whole), default=1),
            joins_chunks=any("".join(split[word]) != word for word in whole),
        )

    def continuing(self, earlier: Self) -> Self:
        """The earlier splitter, with what is new in this one."""
        return replace(
            earlier,
            habits=self.habits | earlier.habits,
            whole=sorted({*earlier.whole, *self.whole}),
            most_parts=max(earlier.most_parts, self.most_parts),
            joins_chunks=earlier.joins_chunks or self.joins_chunks,
            boundaries=earlier.boundaries or self.boundaries,
            contractions=earlier.contractions if earlier.contractions.cuts else self.contractions,
            multiword=self.multiword.continuing(earlier.multiword),
        )

    @cached_property
    def _chunk(self) -> regex.Pattern[str]:
        """A run between separators. Two Ethiopic wordspaces are how a full stop is often typed."""
        return regex.compile(rf"(?:\u1361{{2,}}|[^{SEPARATOR}--[{self.kept_separators}\ufffe]])+", regex.V1)

    @cached_property
    def _sets(self) -> tuple[frozenset[str], frozenset[str]]:
        return frozenset(self.clitics), frozenset(self.whole)

    def split(self, text: str, known: Callable[[str], bool] = lambda word: False) -> Offsets:
        """Where the words are. `known` tells those of the training data."""
        offsets: Offsets = []
        inner = set(self.boundaries.find(text)) if self.boundaries and not text.isascii() else set()
        for chunk in self._chunk.finditer(text):
            piece, start = chunk[0], chunk.start()
            if self.unit != "words":
                cuts = [
                    one.start()
                    for one in regex.finditer(r"\X" if self.unit == "graphemes" else "(?s).", piece)
                ]
            elif piece.isalpha() and not inner:
                cuts = [0]
            else:
                cuts = self._cuts(piece, [at for at in range(len(piece)) if start + at in inner])
            offsets += pairwise(start + cut for cut in (*cuts, len(piece)))
        return [
            bounds
            for start, end in self._rejoined(text, offsets)
            for bounds in pairwise(
                [start, *(start + at for at in self.contractions.find(text[start:end], known)), end]
            )
        ]

    def _cuts(self, piece: str, inner: list[int]) -> list[int]:
        """Where the words of a chunk start. `inner` are such places within runs of letters."""
        starts = sorted({*(atom.start() for atom in _ATOM.finditer(piece)), *inner})
        atoms = ["", *(piece[start:end] for start, end in pairwise([*starts, len(piece)])), ""]
        cuts = set(starts)
        for start, before, mark, after in zip(starts, atoms, atoms[1:], atoms[2:], strict=False):
            if _is_mark(mark):
                joins_left, joins_right = self._joins(before, fold(mark), after)
                cuts -= {*[start] * joins_left, *[start + 1] * joins_right}
        if _IN_CLITICS.search(piece):
            for start, end in self._clitics_in(piece, starts):
                cuts.difference_update(range(start, end))
                cuts.update((start, end))
        return sorted(cuts - {len(piece)})

    def _joins(self, before: str, mark: str, after: str) -> tuple[bool, bool]:
        """Whether a mark stays with the atom before it, and with the one after it."""
        left, right = _side(before[-1:]), _side(after[:1])

        def holds(habit: str) -> bool:
            return habit in _IN_NUMBERS or self.habits.get(habit, habit in _USUAL)

        if " " not in (left, right) and holds(left + mark + right):
            return True, True
        # An apostrophe at a chunk's edge is a quotation mark, unless it belongs to a known clitic or word.
        if mark == "'" and " " in (left, right):
            return False, False
        if left != " " and holds(f"{left}{mark} "):
            return True, False
        return False, right != " " and holds(f" {mark}{right}") and not (mark == "'" and after[0].isupper())

    def _clitics_in(self, piece: str, starts: list[int]) -> Iterator[tuple[int, int]]:
        """The known clitics. One such as l' or -il starts and ends with atoms; n't starts within one."""
        edges, done = {*starts, len(piece)}, 0
        for start in range(len(piece)):
            for end in range(min(len(piece), start + _LONGEST_CLITIC), start + 1, -1):
                may_start = start in edges or (piece[start] + piece[end - 1]).isalpha()
                if start >= done and end in edges and may_start and fold(piece[start:end]) in self._sets[0]:
                    yield start, end
                    done = end

    def _rejoined(self, text: str, offsets: Offsets) -> Iterator[tuple[int, int]]:
        """From left to right, the longest runs of words that are known as one."""
        first, whole = 0, self._sets[1]
        while first < len(offsets):
            start, last = offsets[first][0], first
            for other in range(first + 1, min(len(offsets), first + self.most_parts)):
                if offsets[other][0] > offsets[other - 1][1] and not self.joins_chunks:
                    break
                if hashed(fold(text[start : offsets[other][1]])) in whole:
                    last = other
            yield start, offsets[last][1]
            first = last + 1

    def to_json(self) -> bytes:
        content = {name: getattr(self, name) for name in self.__dataclass_fields__}
        content["boundaries"] = self.boundaries and self.boundaries.to_text()
        content["contractions"], content["multiword"] = asdict(self.contractions), asdict(self.multiword)
        return json.dumps(content, ensure_ascii=False).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        stored = json.loads(content)
        stored["boundaries"] = stored["boundaries"] and Boundaries.from_text(stored["boundaries"])
        stored["contractions"] = Contractions(**stored.get("contractions", {}))
        stored["multiword"] = MultiwordTokens(**stored.get("multiword", {}))
        return cls(**stored)


def _is_mark(atom: str) -> bool:
    return len(atom) == 1 and not _WORD_PART.match(atom)


def _side(character: str) -> str:
    """What a habit's name calls a mark's neighbour. Another mark counts as the word's edge."""
    if not _WORD_PART.match(character):
        return " "
    return "0" if character.isdigit() else "u" if is_unspaced(character) else "a"


def _kept_separators(counts: Counter[str]) -> str:
    endings: Counter[str] = Counter()
    for word, count in counts.items():
        if is_separator(word[-1:]) and not word[-1].isspace():
            endings[word[-1]] += count
    return "".join(sorted(ending for ending, count in endings.items() if count > counts.total() / 10))


def _habits(sentences: list[list[str]]) -> dict[str, bool]:
    """For each mark and its neighbours, whether they stand in one word in more ways than in several."""
    joined: Counter[str] = Counter()
    apart: Counter[str] = Counter()
    for word in set(chain.from_iterable(sentences)):
        if not word.isalnum():
            atoms = ["", *(atom[0] for atom in _ATOM.finditer(word)), ""]
            for before, mark, after in zip(atoms, atoms[1:], atoms[2:], strict=False):
                if _is_mark(mark):
                    joined[_side(before[-1:]) + mark + _side(after[:1])] += 1
    triples = (zip(["", *words], words, [*words[1:], ""], strict=False) for words in sentences)
    for before, mark, after in {triple for triple in chain.from_iterable(triples) if _is_mark(triple[1])}:
        left, right = _side(before[-1:]), _side(after[:1])
        apart.update({left + mark + right, f"{left}{mark} ", f" {mark}{right}"})
    habits = {"a'a": False} if joined["a' "] or joined[" 'a"] else {}
    for name in sorted(joined.keys() | apart.keys()):
        if name[0] == name[2] == " ":
            continue
        if " " in name:
            habits[name] = joined[name] > apart[name]
        else:  # l' and 's show that words are split at such a mark
            parted = apart[name] + (joined[f"{name[:2]} "] + joined[f" {name[1:]}"]) * (name[1] != ".")
            habits[name] = joined[name] > _WEIGHT_OF_APART * parted
    return habits


def _clitics(sentences: list[list[str]]) -> list[str]:
    """The short words with an apostrophe or a hyphen that stand alone more often than within other words."""
    counts = Counter(word for words in sentences for word in set(words) if not word.isalnum())
    if not any("'" in word for word in counts):
        return list(_ENGLISH_CLITICS)
    within: Counter[str] = Counter()
    for word, count in counts.items():
        for size in range(2, min(len(word), _LONGEST_CLITIC + 1)):
            within.update({word[:size]: count, word[-size:]: count})
    clitics = [
        word for word, count in counts.items() if count > max(1, within[word]) and _CLITIC.fullmatch(word)
    ]
    return sorted(clitics)
