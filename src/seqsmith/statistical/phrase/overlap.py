"""Compiled counting of the word and character n-grams that texts share: the statistics of BLEU and chrF."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled
from seqsmith.data.batching import Indices, Sequences
from seqsmith.statistical.phrase.search import mix
from seqsmith.statistical.phrase.table import offsets_of
from seqsmith.text.scripts import is_unspaced

WORD_ORDERS, CHARACTER_ORDERS = 4, 6
ORDERS = WORD_ORDERS + CHARACTER_ORDERS  # of words first
# Statistics hold, for each order: the matches, the output's n-grams, and the reference's.
MATCHES, OUTPUT, REFERENCE, STATISTICS = 0, ORDERS, 2 * ORDERS, 3 * ORDERS
SPACE = ord(" ")
_ORDER_BITS = 4  # the lowest of an n-gram's key
_FLOOR = 0.1  # matches credited to an order that has none, so that tuning can start from anywhere

Codes = NDArray[np.int32]
Floats = NDArray[np.float64]


def spell(texts: Sequence[str]) -> Sequences:
    """Return the texts as code points. A character that is a word by itself, as a comma is, is negative."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
    signs = np.ones(codes.max(initial=0) + 1, np.int32)
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        if code != SPACE and (unicodedata.category(chr(code))[0] not in "LMN" or is_unspaced(chr(code))):
            signs[code] = -1
    return Sequences(codes * signs[codes], np.fromiter(map(len, texts), np.int64, len(texts)))


def unspell(codes: Codes) -> str:
    return np.abs(codes).astype("<i4").tobytes().decode("utf-32-le", "surrogatepass")


@compiled
def ends_word(codes: Codes, at: int) -> bool:
    """Whether this is a word's last character."""
    if codes[at] == SPACE:
        return False
    return codes[at] < 0 or at + 1 == len(codes) or codes[at + 1] < 0 or codes[at + 1] == SPACE


@compiled
def ngram_keys(codes: Codes) -> Indices:
    """Return a hash of each n-gram of a text, with its order in the lowest bits. Spaces only part words."""
    keys, count = np.empty(ORDERS * len(codes), np.int64), 0
    # The n-gram of each length that ends here, from the empty one on.
    of_words, of_characters = np.zeros(WORD_ORDERS + 1, np.int64), np.zeros(CHARACTER_ORDERS + 1, np.int64)
    word, words, characters = np.int64(0), 0, 0
    for at in range(len(codes)):
        if codes[at] == SPACE:
            continue
        code = np.int64(codes[at])
        word, characters = word * 0x100000001B3 + code, characters + 1
        for order in range(min(characters, CHARACTER_ORDERS) - 1, -1, -1):
            of_characters[order + 1] = key = mix(of_characters[order], code)
            keys[count], count = key << _ORDER_BITS | WORD_ORDERS + order, count + 1
        if ends_word(codes, at):
            words += 1
            for order in range(min(words, WORD_ORDERS) - 1, -1, -1):
                of_words[order + 1] = key = mix(of_words[order], word)
                keys[count], count = key << _ORDER_BITS | order, count + 1
            word = np.int64(0)
    return keys[:count]


class Expected(NamedTuple):
    """A hash table of the n-grams of some weighted references. Each repeat within a text has its own key."""

    keys: Indices  # 0 where a slot is free
    weights: Floats
    repeats: Indices  # in the text that is being read; 0 between texts
    totals: Floats  # [ORDERS]


@compiled
def _slot(table: Expected, key: int) -> int:
    """Return where a key is, or else a free slot for it."""
    mask = len(table.keys) - 1
    slot = key >> 32 & mask
    while table.keys[slot] != 0 and table.keys[slot] != key:
        slot = (slot + 1) & mask
    return slot


@compiled
def _slots(table: Expected, keys: Indices, adding: bool) -> Indices:
    """Return the slot of each n-gram of a text. Without `adding`, a new n-gram gets a free one."""
    firsts, slots = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    for index in range(len(keys)):
        key = keys[index]
        first = slot = _slot(table, key)
        if table.repeats[first] and table.keys[first]:
            key = mix(key, table.repeats[first]) << _ORDER_BITS | key & (1 << _ORDER_BITS) - 1
            slot = _slot(table, key)
        if adding:
            table.keys[slot] = key
        table.repeats[first] += 1
        firsts[index], slots[index] = first, slot
    for first in firsts:
        table.repeats[first] = 0
    return slots


@compiled
def expect(codes: Codes, offsets: Indices, weights: Floats) -> Expected:
    """Return the n-grams of the texts between `offsets`, each with the weight of the texts that have it."""
    table, used = _empty_table(4), 0
    for text in range(len(weights)):
        keys = ngram_keys(codes[offsets[text] : offsets[text + 1]])
        if 2 * (used + len(keys)) > len(table.keys):
            table = _grown(table, 4 * (used + len(keys)))
        slots = _slots(table, keys, True)
        for index in range(len(keys)):
            used += table.weights[slots[index]] == 0
            table.weights[slots[index]] += weights[text]
            table.totals[keys[index] & (1 << _ORDER_BITS) - 1] += weights[text]
    return table


@compiled
def _empty_table(least: int) -> Expected:
    size = 1
    while size < least:
        size *= 2
    return Expected(np.zeros(size, np.int64), np.zeros(size), np.zeros(size, np.int64), np.zeros(ORDERS))


@compiled
def _grown(table: Expected, least: int) -> Expected:
    larger = _empty_table(least)
    for old in range(len(table.keys)):
        if table.keys[old]:
            slot = _slot(larger, table.keys[old])
            larger.keys[slot], larger.weights[slot] = table.keys[old], table.weights[old]
    for order in range(ORDERS):
        larger.totals[order] = table.totals[order]
    return larger


@compiled
def overlap(table: Expected, codes: Codes) -> Floats:
    """Return the statistics of a text, as the mean over the table's references."""
    keys, statistics = ngram_keys(codes), np.zeros(STATISTICS)
    slots = _slots(table, keys, False)
    for index in range(len(keys)):
        order = keys[index] & (1 << _ORDER_BITS) - 1
        statistics[MATCHES + order] += table.weights[slots[index]]
        statistics[OUTPUT + order] += 1
    for order in range(ORDERS):
        statistics[REFERENCE + order] = table.totals[order]
    return statistics


@compiled
def bleu(sums: Floats) -> float:
    """Return BLEU, from 0 to 100, from summed statistics."""
    if sums[MATCHES] == 0:
        return 0.0
    product = 1.0
    for order in range(WORD_ORDERS):
        product *= max(sums[MATCHES + order], _FLOOR) / max(sums[OUTPUT + order], 1)
    return 100 * product ** (1 / WORD_ORDERS) * np.exp(min(0.0, 1 - sums[REFERENCE] / sums[OUTPUT]))


@compiled
def f_score(sums: Floats, first: int, stop: int, beta: float) -> float:
    """Return the F-score, from 0 to 100, of the mean precision and recall of some orders."""
    precision, recall, orders = 0.0, 0.0, 0
    for order in range(first, stop):
        if sums[OUTPUT + order] > 0 and sums[REFERENCE + order] > 0:
            precision += sums[MATCHES + order] / sums[OUTPUT + order]
            recall += sums[MATCHES + order] / sums[REFERENCE + order]
            orders += 1
    if precision == 0:
        return 0.0
    return 100 * (1 + beta**2) * precision * recall / (beta**2 * precision + recall) / orders


def chrf(sums: Floats) -> float:
    return f_score(sums, WORD_ORDERS, ORDERS, 2.0)


def quality(sums: Floats) -> float:
    """Return a mean of chrF and BLEU. BLEU counts double, or padding the outputs would pay."""
    return (chrf(sums) + 2 * bleu(sums)) / 3


class References(NamedTuple):
    """The reference translations of some sentences."""

    text: Sequences  # spelled
    counts: Indices  # for each sentence

    @classmethod
    def of(cls, targets: Sequence[Sequence[str]]) -> Self:
        return cls(spell([text for own in targets for text in own]), np.array(list(map(len, targets))))

    def statistics(self, outputs: Sequences, counts: Indices, first: int = 0) -> NDArray[np.float32]:
        """Return `[outputs, STATISTICS]` for spelled outputs, `counts` of each sentence from the `first` on.

        Of several references, an output is measured by the one that it is most like.
        """
        out = np.zeros((len(outputs), STATISTICS), np.float32)
        own = outputs.ids, offsets_of(outputs.lengths), offsets_of(counts)
        _measure(*own, self.text.ids, offsets_of(self.text.lengths), offsets_of(self.counts)[first:], out)
        return out


@compiled
def _measure(
    codes: Codes,
    offsets: Indices,
    groups: Indices,
    reference_codes: Codes,
    reference_offsets: Indices,
    reference_groups: Indices,
    out: NDArray[np.float32],
) -> None:
    best = np.full(len(out), -1.0)
    for sentence in range(len(groups) - 1):
        for reference in range(reference_groups[sentence], reference_groups[sentence + 1]):
            table = expect(reference_codes, reference_offsets[reference:], np.ones(1))
            for output in range(groups[sentence], groups[sentence + 1]):
                statistics = overlap(table, codes[offsets[output] : offsets[output + 1]])
                score = f_score(statistics, 0, ORDERS, 1.0)
                if score > best[output]:
                    best[output] = score
                    for column in range(STATISTICS):
                        out[output, column] = statistics[column]
