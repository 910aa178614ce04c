"""Cutting text into pieces and joining them again: words, characters, bytes and subwords."""

import io
import os
import re
import unicodedata
from collections.abc import Sequence
from typing import Protocol, Self

import sentencepiece

from seqsmith.core.allocator import return_freed_memory
from seqsmith.data.trees import tree_actions


class Splitter(Protocol):
    def split(self, texts: Sequence[str]) -> list[list[str]]: ...

    def join(self, pieces: Sequence[str]) -> str: ...

    def alphabet(self, characters: set[str]) -> set[str]:
        """The pieces that can spell any text made of `characters`; none if pieces cannot be spelled out."""


class WordSplitter:
    """Only the plain space separates: a tab or a no-break space is part of its word."""

    def split(self, texts: Sequence[str]) -> list[list[str]]:
        return [[word for word in text.split(" ") if word] for text in texts]

    def join(self, pieces: Sequence[str]) -> str:
        return " ".join(pieces)

    def alphabet(self, characters: set[str]) -> set[str]:
        return set()


class TreeSplitter(WordSplitter):
    """A tree's actions, without its words."""

    def split(self, texts: Sequence[str]) -> list[list[str]]:
        return [tree_actions(text) if text else [] for text in texts]


class CharacterSplitter:
    """With `decompose`, accents and the letters inside a Hangul syllable are pieces of their own."""

    def __init__(self, decompose: bool) -> None:
        self._decompose = decompose

    def split(self, texts: Sequence[str]) -> list[list[str]]:
        return [list(unicodedata.normalize("NFD", text) if self._decompose else text) for text in texts]

    def join(self, pieces: Sequence[str]) -> str:
        return unicodedata.normalize("NFC", "".join(pieces))

    def alphabet(self, characters: set[str]) -> set[str]:
        return set(self.split(["".join(characters)])[0])


class ByteSplitter:
    """Each UTF-8 byte is written as the character of the same number."""

    def split(self, texts: Sequence[str]) -> list[list[str]]:
        return [list(text.encode().decode("latin-1")) for text in texts]

    def join(self, pieces: Sequence[str]) -> str:
        return "".join(pieces).encode("latin-1").decode(errors="replace")

    def alphabet(self, characters: set[str]) -> set[str]:
        return set(map(chr, range(256)))


SPACE_MARK = "▁"  # SentencePiece's way of writing a space
# A user's own ▁ is hidden behind Unicode noncharacters, which in turn are escaped.
_ESCAPES = {SPACE_MARK: "\ufdd0", "\ufdd0": "\ufdd1\ufdd2", "\ufdd1": "\ufdd1\ufdd3"}
_UNESCAPES = {escaped: character for character, escaped in _ESCAPES.items()}
_TO_ESCAPE, _TO_UNESCAPE = (re.compile("|".join(table)) for table in (_ESCAPES, _UNESCAPES))
# Of each text. SentencePiece would skip a long one whole, and aborts at a word of 65,536 characters.
_LEARNED_CHARACTERS = 4000
_MOST_PIECES = 2**24  # its size is an int32, and it takes time even for pieces that it does not find


def _escape(text: str) -> str:
    if text.isascii():
        return text
    return _TO_ESCAPE.sub(lambda match: _ESCAPES[match[0]], text)


JOINER = "\ufdd6"  # a noncharacter that takes back the space after it
_JOINT = re.compile(rf"(?<={JOINER})|(?<=[\t-\r!-/:-@\[-^`{{-~¡«»¿\u2010-\u2027])(?=\w)")
_MARKED_JOINT = re.compile(f"{JOINER}(?!{JOINER}) ?")


def detach(text: str) -> str:
    """Set each word apart from punctuation before it, so that `a.name` and `a name` share their pieces."""
    return _JOINT.sub(f"{JOINER} ", text)


def reattach(text: str) -> str:
    return _MARKED_JOINT.sub("", text)


class SubwordSplitter:
    """SentencePiece, used for cutting only: it normalises nothing, and its ids play no part.

    A character that it does not know comes back as written, so its byte fallback is not needed.
    """

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=model)

    @classmethod
    def learn(cls, texts: Sequence[str], size: int) -> Self:
        """Byte-pair encoding with up to `size` pieces, and never fewer than the alphabet."""
        # The first text keeps the trainer from failing when it would discard all others.
        texts = ["a", *(_escape(text[:_LEARNED_CHARACTERS]) for text in texts)]
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(texts),
            model_writer=model,
            model_type="bpe",
            vocab_size=max(min(size, _MOST_PIECES), len(set("".join(texts))) + 2),
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            max_sentence_length=8 * _LEARNED_CHARACTERS,
            unk_piece="\ufdd4\ufdd5",  # or it would learn nothing from the text `<unk>`
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
        return_freed_memory()
        return cls(model.getvalue())

    def split(self, texts: Sequence[str]) -> list[list[str]]:
        if len(texts) == 1:  # a list would start a thread, which takes longer than the cutting
            return [self._processor.encode_as_pieces(_escape(texts[0]))]
        threads = min(os.cpu_count() or 1, 1 + len(texts) // 500)
        return self._processor.encode_as_pieces([_escape(text) for text in texts], num_threads=threads)

    def join(self, pieces: Sequence[str]) -> str:
        text = "".join(pieces).replace(SPACE_MARK, " ").strip(" ")
        return text if text.isascii() else _TO_UNESCAPE.sub(lambda match: _UNESCAPES[match[0]], text)

    def alphabet(self, characters: set[str]) -> set[str]:
        return {SPACE_MARK, *_escape("".join(characters - {" "}))}
