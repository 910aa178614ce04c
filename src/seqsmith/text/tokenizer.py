"""Text to token ids and back: a splitter and a vocabulary."""

import json
import random
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from seqsmith.core.settings import Settings
from seqsmith.core.symbols import CONTROL_SYMBOLS, END, UNKNOWN
from seqsmith.data.batching import Sequences
from seqsmith.data.dataset import select_cells
from seqsmith.text.columns import TEXT, is_tag, split_columns, tag_pieces, with_kinds, without_tags
from seqsmith.text.splitters import (
    JOINER,
    SPACE_MARK,
    ByteSplitter,
    CharacterSplitter,
    Splitter,
    SubwordSplitter,
    TreeSplitter,
    WordSplitter,
    detach,
    reattach,
)

TokenKind = Literal["subword", "word", "character", "byte", "tree"]
ReadFile = Callable[[str, Callable[[bytes], Any]], Any]  # (file name, parser) to the parsed content

_SUBWORD_SAMPLE = 200_000  # texts from which subwords are learned
_SPACES = [*"\t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000", *map(chr, range(0x2000, 0x200B))]
_CHUNK = 2000  # texts whose pieces are in memory at once
_MANY = 100  # texts, of which enough words recur


class TokenizerSettings(Settings):
    tokens: TokenKind = Field("subword", description="What a token is.")
    vocabulary: int | None = Field(
        None, ge=1, description="Most subwords or words to keep. Unset, every word is kept."
    )
    decompose: bool = Field(False, description="Split accents and Hangul syllables into separate characters.")
    detach: bool = Field(
        False,
        description="Subwords: cut a word after punctuation as after a space, so that it can be copied.",
    )
    columns: tuple[Annotated[str, Field(pattern="^(text|tag|.)$")], ...] | None = Field(
        default=None,
        description="Of a source in several columns, what each holds: text, one tag, or tags between a mark.",
    )

    @property
    def whole_pieces(self) -> bool:
        """Whether a piece that the vocabulary lacks cannot be spelled with others."""
        return self.tokens in ("word", "tree")

    @property
    def outer_spaces(self) -> bool:
        """Whether the spaces at the ends of a text are tokens."""
        return False

    @property
    def detaches(self) -> bool:
        return self.detach and self.tokens == "subword"

    def prepared(self, texts: Sequence[str]) -> Sequence[str]:
        """The texts as the splitter gets them."""
        if not self.detaches:
            return texts
        if self.columns:
            cells = (with_kinds(text, self.columns) for text in texts)
            return ["\t".join(detach(cell) if kind == TEXT else cell for cell, kind in own) for own in cells]
        return [detach(text) for text in texts]


def sample(texts: Sequence[str], count: int) -> Sequence[str]:
    """At most `count` texts, the same ones every time."""
    if len(texts) <= count:
        return texts
    return list(select_cells(texts, random.Random(0).sample(range(len(texts)), count)))


def _split(splitter: Splitter, texts: Sequence[str], settings: TokenizerSettings) -> Iterator[list[str]]:
    for start in range(0, len(texts), _CHUNK):
        chunk = texts[start : start + _CHUNK]
        if settings.columns:
            yield from split_columns(splitter, chunk, settings.columns)
        else:
            yield from splitter.split(chunk if settings.outer_spaces else [text.strip(" ") for text in chunk])


def _characters(texts: Sequence[str]) -> set[str]:
    found: set[str] = set()
    for start in range(0, len(texts), _CHUNK):
        found.update("".join(texts[start : start + _CHUNK]))
    return found


def _plain_splitter(settings: TokenizerSettings) -> Splitter:
    if settings.tokens == "character":
        return CharacterSplitter(settings.decompose)
    if settings.tokens == "byte":
        return ByteSplitter()
    return TreeSplitter() if settings.tokens == "tree" else WordSplitter()


class Tokenizer:
    """Ids below `CONTROL_SYMBOLS` are the control symbols; piece i has id `CONTROL_SYMBOLS + i`."""

    def __init__(self, settings: TokenizerSettings, splitter: Splitter, pieces: list[str]) -> None:
        self.settings, self._splitter, self.pieces = settings, splitter, pieces
        self._ids = {piece: CONTROL_SYMBOLS + index for index, piece in enumerate(pieces)}
        self._longest_piece = max(map(len, pieces), default=1)

    def __len__(self) -> int:
        return CONTROL_SYMBOLS + len(self.pieces)

    @classmethod
    def learn(cls, texts: Sequence[str], settings: TokenizerSettings) -> Self:
        """The vocabulary holds the pieces that the texts use, and their whole alphabet."""
        if settings.tokens != "subword":
            return cls(settings, _plain_splitter(settings), []).grown(texts)
        examples = settings.prepared(sample(texts, _SUBWORD_SAMPLE))
        examples = without_tags(examples, settings.columns) if settings.columns else examples
        splitter = SubwordSplitter.learn(examples, settings.vocabulary or 8000)
        words = list(set(" ".join(examples).split(" ")))  # no piece spans a space
        used = {piece for pieces in _split(splitter, words, TokenizerSettings()) for piece in pieces}
        return cls(settings, splitter, sorted(used)).grown(texts)

    @classmethod
    def of_pieces(cls, pieces: list[str], settings: TokenizerSettings) -> Self:
        """With a vocabulary from elsewhere, of any tokens but subwords."""
        return cls(settings, _plain_splitter(settings), pieces)

    def grown(self, texts: Sequence[str], every_word: bool = False) -> Self:
        """A tokenizer that also has the new characters or words of `texts`. Old ids stay as they are."""
        if self.settings.whole_pieces:
            counts = Counter(word for words in _split(self._splitter, texts, self.settings) for word in words)
            limited = self.settings.tokens == "word" and not every_word
            needed = [word for word, _ in counts.most_common(self.settings.vocabulary if limited else None)]
        else:
            joiner = {JOINER} if self.settings.detaches else set()
            needed = sorted(self._splitter.alphabet(_characters(texts) | joiner))
        if columns := self.settings.columns:
            needed += sorted({tag for text in texts for tag in tag_pieces(text, columns)}.difference(needed))
        new = [piece for piece in needed if piece not in self._ids]
        return type(self)(self.settings, self._splitter, self.pieces + new)

    def encode(self, texts: Sequence[str], approximate: bool = False) -> tuple[Sequences, dict[int, str]]:
        """Each text's ids, ending in END; and for each text that has one, its first unseen symbol.

        An unseen symbol becomes UNKNOWN or, with `approximate`, a known one that differs in case or accent.
        """
        settings, texts = self.settings, self.settings.prepared(self.with_known_spaces(texts))
        if len(texts) < _MANY or settings.tokens != "subword" or settings.columns or settings.outer_spaces:
            return self._encode_prepared(texts, approximate)
        return self._encode_by_word(texts, approximate)

    def with_known_spaces(self, texts: Sequence[str]) -> Sequence[str]:
        """The texts, with a plain space for each tab, no-break space or the like that training never saw."""
        unseen = self._unseen_spaces
        return (
            [unseen.sub(" ", text) for text in texts] if unseen and any(map(unseen.search, texts)) else texts
        )

    @cached_property
    def _unseen_spaces(self) -> re.Pattern[str] | None:
        unseen = "".join(set(_SPACES).difference(*self.pieces))
        return re.compile(f"[{unseen}]") if unseen and self.settings.tokens != "byte" else None

    def _encode_by_word(self, texts: Sequence[str], approximate: bool) -> tuple[Sequences, dict[int, str]]:
        """As `_encode_prepared`, several times sooner: no subword spans a space, so each word is cut once."""
        packed = {
            "": np.int32(self._id(SPACE_MARK, False)).tobytes()
        }  # ids by word; "" is between two spaces
        ids, lengths, end = bytearray(), list[int](), np.int32(END).tobytes()
        unseen, unseen_in = dict[int, str](), dict[str, str]()  # by text, and by word
        for start in range(0, len(texts), _CHUNK):
            split = [
                bare.split(" ") if (bare := text.strip(" ")) else [] for text in texts[start : start + _CHUNK]
            ]
            words = list(set(chain.from_iterable(split)).difference(packed))
            cut, missing = self._encode_prepared(words, approximate)
            stream, ends = cut.ids.tobytes(), (4 * cut.lengths.cumsum()).tolist()
            packed.update(
                zip(words, (stream[first : after - 4] for first, after in pairwise([0, *ends])), strict=True)
            )
            unseen_in |= {words[index]: symbol for index, symbol in missing.items()}
            for index, own in enumerate(split, start):
                ids += (row := b"".join(map(packed.__getitem__, own)) + end)
                lengths.append(len(row) // 4)
                if unseen_in and (word := next(filter(unseen_in.__contains__, own), None)):
                    unseen[index] = unseen_in[word]
        return Sequences(np.frombuffer(ids, np.int32), np.array(lengths, np.int64)), unseen

    def _encode_prepared(self, texts: Sequence[str], approximate: bool) -> tuple[Sequences, dict[int, str]]:
        unseen: dict[int, str] = {}

        def all_ids() -> Iterator[list[int]]:
            split = _split(self._splitter, texts, self.settings)
            for index, pieces in enumerate(split):
                try:
                    yield [*map(self._ids.__getitem__, pieces), END]
                except KeyError:
                    known = [part for piece in pieces for part in self._known_parts(piece)]
                    if missing := [part for part in known if part not in self._ids]:
                        unseen[index] = missing[0]
                    yield [*(self._id(part, approximate) for part in known), END]

        return Sequences.pack(all_ids()), unseen

    def _known_parts(self, piece: str) -> Iterator[str]:
        """Spell a piece with the longest ones in the vocabulary. A word stays whole."""
        start = 0
        while start < len(piece):
            if self.settings.whole_pieces or (self.settings.columns and is_tag(piece)):
                end = len(piece)
            else:
                ends = range(min(len(piece), start + self._longest_piece), start, -1)
                end = next((end for end in ends if piece[start:end] in self._ids), start + 1)
            yield piece[start:end]
            start = end

    def _id(self, piece: str, approximate: bool) -> int:
        if piece in self._ids or not approximate:
            return self._ids.get(piece, UNKNOWN)
        bare = "".join(
            part for part in unicodedata.normalize("NFKD", piece) if not unicodedata.combining(part)
        )
        similar = (piece.lower(), piece.upper(), bare, bare.lower(), bare.upper())
        return next((self._ids[other] for other in similar if other in self._ids), UNKNOWN)

    def decode(self, ids: Sequence[int]) -> str:
        text = self._splitter.join(
            [self.pieces[id_ - CONTROL_SYMBOLS] for id_ in ids if id_ >= CONTROL_SYMBOLS]
        )
        return reattach(text) if self.settings.detaches else text

    def spell(self, ids: Sequence[int]) -> list[str | None]:
        """Each token as it stands in the vocabulary: "" for END, and None for an unknown one."""
        control = {END: ""}
        return [
            self.pieces[id_ - CONTROL_SYMBOLS] if id_ >= CONTROL_SYMBOLS else control.get(id_) for id_ in ids
        ]

    def utf8_pieces(self) -> list[bytes]:
        """What each id adds to a text, with the space before it if any; nothing for a control symbol."""
        kind, pieces = self.settings.tokens, self.pieces
        if kind == "word":
            pieces = [f" {piece}" for piece in pieces]
        elif kind == "subword":  # the dots keep spaces from being stripped
            pieces = [self._splitter.join([".", piece, "."])[1:-1] for piece in pieces]
        encoding = "latin-1" if kind == "byte" else "utf-8"
        return [b""] * CONTROL_SYMBOLS + [piece.encode(encoding) for piece in pieces]

    def as_written(self, text: str) -> str:
        """`text` in the form in which the pieces spell it."""
        decomposed = self.settings.tokens == "character" and self.settings.decompose
        return unicodedata.normalize("NFD", text) if decomposed else self.settings.prepared([text])[0]

    def joining(self, id_: int) -> int | None:
        """The piece that writes the same as this one, and lets a word follow without a space."""
        return self._ids.get(self.pieces[id_ - CONTROL_SYMBOLS] + JOINER) if self.settings.detach else None

    def possible_words(self) -> dict[int, str]:
        """By id, the pieces that may be whole words."""
        pieces = enumerate(self.pieces, CONTROL_SYMBOLS)
        if self.settings.tokens == "subword":
            return {id_: piece[1:] for id_, piece in pieces if piece.startswith(SPACE_MARK)}
        return dict(pieces) if self.settings.tokens in ("word", "character") else {}

    def word_starts(self) -> list[bool]:
        """Whether a new word begins at each id. END counts as a word."""
        space = SPACE_MARK if self.settings.tokens == "subword" else " "
        whole = self.settings.whole_pieces
        starts = [whole or piece.startswith(space) for piece in self.pieces]
        return [id_ == END or (id_ == UNKNOWN and whole) for id_ in range(CONTROL_SYMBOLS)] + starts

    def files(self, name: str) -> dict[str, bytes]:
        """What to store, by file name."""
        files = {f"{name}.vocabulary.json": json.dumps(self.pieces, ensure_ascii=False, indent=0).encode()}
        if isinstance(self._splitter, SubwordSplitter):
            files[f"{name}.sentencepiece"] = self._splitter.model
        return files

    @classmethod
    def from_files(cls, name: str, read: ReadFile, settings: TokenizerSettings) -> Self:
        subword = settings.tokens == "subword"
        splitter = read(f"{name}.sentencepiece", SubwordSplitter) if subword else _plain_splitter(settings)
        return cls(settings, splitter, read(f"{name}.vocabulary.json", json.loads))


def same_tokens(one: Tokenizer, other: Tokenizer) -> bool:
    """Whether two tokenizers give every text the same ids."""
    how = [(side.settings.tokens, side.settings.decompose, side.settings.detach) for side in (one, other)]
    return one.pieces == other.pieces and how[0] == how[1]
