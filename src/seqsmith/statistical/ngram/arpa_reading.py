"""Reads an ARPA file, written and perhaps pruned by any tool, and assembles its rows into a trie."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.errors import InputError
from seqsmith.core.notices import logger
from seqsmith.core.symbols import CONTROL_SYMBOLS, END, PAD, START, UNKNOWN
from seqsmith.data.io import DataFile, FilePath, display_name
from seqsmith.statistical.ngram import arpa_rows
from seqsmith.statistical.ngram.arpa_rows import (
    CONTROL_WORDS,
    ESCAPE_MARK,
    OTHER_UNKNOWN,
    Rows,
    Spellings,
    read_words,
)
from seqsmith.statistical.ngram.automaton import build_tables
from seqsmith.statistical.ngram.model import NgramModel
from seqsmith.statistical.ngram.trie import Ids, Level, Trie

Keys = NDArray[np.int64]  # an n-gram's context times the number of symbols, plus its last word

_DATA = re.compile(rb"^[ \t]*\\data\\[ \t\r]*$", re.MULTILINE)
_COUNT = re.compile(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_IRSTLM_FORM = re.compile(rb"\s*[iq]ARPA\b")  # laid out like ARPA, but the numbers mean something else
_NEXT_LINE = re.compile(rb"\s*([^\n]*)")
HIGHEST_ORDER = 255  # assembling takes time in proportion to its square
_ABSENT_LOG10 = -100  # as in KenLM
_CUT_OFF = "The file may be cut off: copy or export it again."
_ROW_FORM = "A row here has a log10 probability, {order} word(s) and an optional back-off weight."
_ROW_PROBLEMS = {
    arpa_rows.NO_ROOM: "there are more {order}-grams than the {count:,} that the header announces. "
    "Correct 'ngram {order}='.",
    arpa_rows.BAD_NUMBER: "{field!r} is not a number. " + _ROW_FORM,
    arpa_rows.ABOVE_ONE: "{field} is positive, so it is not the logarithm of a probability. " + _ROW_FORM,
    arpa_rows.FEW_FIELDS: "the row is too short. " + _ROW_FORM,
    arpa_rows.MANY_FIELDS: "the row is too long. " + _ROW_FORM,
    arpa_rows.NEW_WORD: "{field!r} is not among the 1-grams. Add it there, or remove this row.",
    arpa_rows.REPEATED: "this {order}-gram is listed twice. Remove one of its rows.",
}


class RepeatedNgram(ValueError):
    def __init__(self, order: int, row: int) -> None:
        super().__init__(f"row {row} of the {order}-grams repeats an earlier one")
        self.order, self.row = order, row


def assemble(sections: Sequence[Rows]) -> Trie:
    """Return the trie of each order's rows. The first section has every symbol, by id.

    Contexts that pruning removed are added again, with values that change no score.
    """
    unigrams, symbols = sections[0], len(sections[0].words)
    levels = [Level(np.zeros(symbols, np.int32), unigrams.words[:, 0], unigrams.log_probs, unigrams.backoffs)]
    # For the rows of each order still to come: where their first words are in the latest level.
    prefixes = [rows.words[:, 0].astype(np.int64) for rows in sections[1:]]
    for order, rows in enumerate(sections[1:], 2):
        for prefix, later in zip(prefixes, sections[order - 1 :], strict=True):
            prefix *= symbols
            prefix += later.words[:, order - 1]
        listed, *needed = prefixes
        keys, prefixes = _sorted_with(listed, needed, order)
        log_probs, backoffs = np.full(len(keys), np.nan, np.float32), np.zeros(len(keys), np.float32)
        places = _find(keys, listed)
        log_probs[places], backoffs[places] = rows.log_probs, rows.backoffs
        contexts, words = (part.astype(np.int32) for part in np.divmod(keys, symbols))
        log_probs[words == START] = -np.inf
        levels.append(Level(contexts, words, log_probs, backoffs))
    trie = Trie.of_levels(levels)
    if np.isnan(trie.log_probs).any():
        build_tables(trie)  # which gives the added contexts their probabilities
    return trie


def _sorted_with(listed: Keys, needed: Sequence[Keys], order: int) -> tuple[Keys, list[Keys]]:
    """Return the sorted union of all the keys, and the indices of the needed ones in it."""
    keys = np.sort(listed)
    if (keys[1:] == keys[:-1]).any():
        ranking = np.argsort(listed, kind="stable")
        raise RepeatedNgram(order, int(ranking[1:][keys[1:] == keys[:-1]].min()))
    places, padded = [_find(keys, part) for part in needed], np.append(keys, -1)
    missing = [part[padded[place] != part] for part, place in zip(needed, places, strict=True)]
    if any(map(len, missing)):
        keys = np.sort(np.concatenate([keys, np.unique(np.concatenate(missing))]))
        places = [_find(keys, part) for part in needed]
    return keys, places


def _find(keys: Keys, wanted: Keys) -> Keys:
    """As `searchsorted`, sorting the queries first because ascending ones are several times faster."""
    if (wanted[1:] >= wanted[:-1]).all():
        return np.searchsorted(keys, wanted)
    ranking, places = np.argsort(wanted), np.empty_like(wanted)
    places[ranking] = np.searchsorted(keys, wanted[ranking])
    return places


def looks_like_arpa(text_start: str) -> bool:
    """Whether a text has the header of an ARPA file, perhaps below comments."""
    return bool(re.search(r"(?<![^\r\n])[ \t\ufeff]*\\data\\\s+(ngram\s|\\1-grams:)", text_start))


def read_arpa(path: FilePath, encoding: str | None = None) -> tuple[NgramModel, list[str]]:
    """The model, and its words in the order of their ids."""
    file = _ArpaFile(path, encoding)
    sections = [file.read_section(order) for order in range(1, len(file.counts) + 1)]
    file.read_end()
    if sections[-1].backoffs.any():
        logger.warning(
            "%s: the back-off weights of the highest order have no use, and are ignored.", file.name
        )
    ids, words = _vocabulary(file)
    for rows in sections:
        rows.words[:] = ids[rows.words]
    sections[0] = _all_unigrams(sections[0], CONTROL_SYMBOLS + len(words), file.name)
    try:
        return NgramModel(assemble(sections)), words
    except RepeatedNgram as repeated:
        raise file.repeated(repeated.order, repeated.row) from None


class _ArpaFile:
    def __init__(self, path: FilePath, encoding: str | None) -> None:
        self.name = display_name(path)
        self._content = DataFile(path, encoding).text.encode()
        if not self._content.endswith(b"\n"):
            self._content += b"\n"
        data = _DATA.search(self._content)
        if data is None:
            raise InputError("there is no line '\\data\\'. Give a language model in ARPA format.", self.name)
        if _IRSTLM_FORM.match(self._content):
            cause = "this is IRSTLM's own form of ARPA. Convert it with 'compile-lm --text=yes'."
            raise InputError(cause, self.name, 1)
        self.escaped = ESCAPE_MARK.encode() in self._content[: data.start()]
        self._at = data.end()
        self._section_starts: list[int] = []
        self.counts = self._read_counts()
        room = self._room(1)
        self._known = Spellings(np.full(4 << room.bit_length(), -1, np.int32), np.empty((room, 2), np.int64))

    def spellings(self) -> list[str]:
        return [self._content[begin:end].decode() for begin, end in self._known.spans.tolist()]

    def read_section(self, order: int) -> Rows:
        self._expect(f"\\{order}-grams:")
        self._section_starts.append(self._at)
        rows, (reason, found, self._at, end) = self._parse(order, self._room(order))
        count = self.counts[order - 1]
        if reason != arpa_rows.SECTION_ENDED:
            field = self._content[self._at : end].decode()[:40]
            cause = _ROW_PROBLEMS[reason].format(order=order, count=count, field=field)
            is_last_line = self._content.find(b"\n", self._at) == len(self._content) - 1
            raise self._error(f"{cause} {_CUT_OFF}" if is_last_line else cause, self._at)
        if found < count:
            remedy = _CUT_OFF if self._at == len(self._content) else f"Correct 'ngram {order}='."
            cause = f"the {order}-grams end after {found:,} rows, but the header announces {count:,}."
            raise self._error(f"{cause} {remedy}", self._at)
        return rows

    def read_end(self) -> None:
        self._expect("\\end\\")
        line, begin, _ = self._peek()
        if line:
            raise self._error("there is text after '\\end\\'. Remove it: a file holds one model.", begin)

    def repeated(self, order: int, row: int) -> InputError:
        _, (_, _, begin, _) = self._parse(order, row)  # runs out of room at that row
        return self._error(_ROW_PROBLEMS[arpa_rows.REPEATED].format(order=order), begin)

    def _read_counts(self) -> list[int]:
        counts: list[int] = []
        while True:
            line, begin, end = self._peek()
            if counts and (not line or line.startswith(b"\\")):
                return counts
            count = _COUNT.fullmatch(line)
            if count is None or int(count[1]) != len(counts) + 1:
                raise self._unexpected(f"ngram {len(counts) + 1}=COUNT", line, begin)
            if len(counts) == HIGHEST_ORDER:
                raise self._error(f"the order is above {HIGHEST_ORDER}. Export a lower one.", begin)
            counts.append(int(count[2]))
            self._at = end

    def _room(self, order: int) -> int:
        """The announced number of rows, unless the file is too small for them."""
        return min(self.counts[order - 1], len(self._content) // (2 * order + 2) + 1)

    def _parse(self, order: int, room: int) -> tuple[Rows, tuple[int, int, int, int]]:
        rows = Rows(np.empty((room, order), np.int32), np.empty(room, np.float32), np.zeros(room, np.float32))
        content = np.frombuffer(self._content, np.uint8)
        return rows, arpa_rows.parse_rows(content, self._section_starts[order - 1], self._known, rows)

    def _peek(self) -> tuple[bytes, int, int]:
        """The next line that is not blank, with its begin and end."""
        line = _NEXT_LINE.match(self._content, self._at)
        assert line is not None
        return line[1].strip(), line.start(1), line.end()

    def _expect(self, wanted: str) -> None:
        line, begin, self._at = self._peek()
        if line != wanted.encode():
            raise self._unexpected(wanted, line, begin)

    def _unexpected(self, wanted: str, line: bytes, at: int) -> InputError:
        if not line:
            return self._error(f"'{wanted}' is missing. {_CUT_OFF}", at)
        remedy = "Correct this line, or the 'ngram' lines of the header."
        return self._error(f"expected '{wanted}', but found '{line.decode()[:40]}'. {remedy}", at)

    def _error(self, cause: str, at: int) -> InputError:
        return InputError(
            cause, self.name, 1 + self._content.count(b"\n", 0, min(at, len(self._content) - 1))
        )


def _vocabulary(file: _ArpaFile) -> tuple[Ids, list[str]]:
    """Return the id of each 1-gram, and the words."""
    spellings = file.spellings()
    controls = {word: symbol for symbol, word in CONTROL_WORDS.items()}
    if CONTROL_WORDS[UNKNOWN] not in spellings:
        controls[OTHER_UNKNOWN] = UNKNOWN
    ids = np.array([controls.get(spelling, PAD) for spelling in spellings], np.int32)
    words = read_words([spelling for spelling in spellings if spelling not in controls], file.escaped)
    if len(set(words)) < len(words):
        raise InputError("two 1-grams are escapes of the same word. Export the model again.", file.name)
    ids[ids == PAD] = CONTROL_SYMBOLS + np.arange(len(words))
    return ids, words


def _all_unigrams(listed: Rows, symbols: int, name: str) -> Rows:
    """Return a row for each symbol, by id, filling in the control symbols that the file lacks."""
    ids = listed.words[:, 0]
    for symbol, what in ((UNKNOWN, "an unknown word"), (END, "the end of a line")):
        if symbol not in ids:
            message = "%s: there is no %s, so %s gets the log10 probability %d."
            logger.warning(message, name, CONTROL_WORDS[symbol], what, _ABSENT_LOG10)
    log_probs = np.full(symbols, _ABSENT_LOG10 * math.log(10), np.float32)
    backoffs = np.zeros(symbols, np.float32)
    log_probs[ids], backoffs[ids] = listed.log_probs, listed.backoffs
    log_probs[[PAD, START]] = -np.inf
    return Rows(np.arange(symbols, dtype=np.int32)[:, None], log_probs, backoffs)
