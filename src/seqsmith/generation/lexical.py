"""Lexical constraints: banned phrases, and required ones by dynamic beam allocation (Post and Vilar 2018)."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END
from seqsmith.generation.spelling import PhraseMatcher, Reading, Spelling, joins
from seqsmith.generation.stepper import Constraint, Scores, Stepper, on_host, top_k

_FIRST_HAN = "\u3400"


class BannedPhrases:
    """Which symbols may not follow a text. What it works out is kept for all batches."""

    def __init__(self, phrases: Iterable[str], spelling: Spelling) -> None:
        self._matcher, self._spelling = PhraseMatcher(phrases), spelling
        self._forbidden: dict[tuple[Reading, bool], NDArray[np.int64]] = {}

    def after(self, reading: Reading, symbol: int) -> Reading:
        return self._matcher.read(reading, self._spelling.pieces[symbol])[0]

    def lengthened_in(self, tokens: Iterable[int]) -> bool:
        """Whether an output wrote a banned phrase on the way to a longer word."""
        return any(map(self._matcher.at_end, accumulate(tokens, self.after, initial=Reading())))

    def forbidden(self, reading: Reading, final: bool) -> NDArray[np.int64]:
        """`final` says that the next symbol is the last, so that its word cannot grow into another."""
        key = (reading, final or self._spelling.whole_words)
        if key not in self._forbidden:
            self._forbidden[key] = np.flatnonzero(self._mask(*key))
        return self._forbidden[key]

    def _mask(self, reading: Reading, final: bool) -> NDArray[np.bool_]:
        spelling = self._spelling
        mask = np.zeros(len(spelling.pieces), bool)
        suspects: Iterable[int] = range(len(mask))
        if reading.begun and not reading.pending:
            # Only the symbols that go on with a begun phrase need a look of their own.
            mask[self.forbidden(Reading(reading.last), final)] = True
            following = (self._matcher.continuations[start] for start in reading.begun)
            firsts = {character.encode()[0] for characters in following for character in characters}
            if reading.last == " ":
                firsts.add(ord(" "))
            if self._matcher.at_end(reading):
                mask |= spelling.word_enders(reading.last)
                firsts.update(range(0x80, 0x100))  # a stray byte ends a word too
            suspects = [symbol for first in firsts for symbol in spelling.by_first_byte.get(first, ())]
        for symbol in suspects:
            after, found = self._matcher.read(reading, spelling.pieces[symbol])
            written = self._matcher.at_end(after) if after.begun else []
            mask[symbol] = bool(found) or any(final or not self._can_grow(phrase) for phrase in written)
        mask[END] = bool(self._matcher.at_end(reading))
        return mask

    def _can_grow(self, phrase: str) -> bool:
        """Whether more text could make another word of it. Thai and kana take marks; Han does not."""
        last = phrase[-1]
        return joins(last) or (last.isalpha() and last < _FIRST_HAN and len(self._spelling.marks) > 0)


class Ban(Constraint):
    """A banned word may be written only as the start of a longer one."""

    def __init__(self, inner: Stepper, banned: BannedPhrases, limits: NDArray[np.int64]) -> None:
        super().__init__(inner, len(limits))
        self._banned, self._limits = banned, limits
        self.states = np.empty((len(limits), 1), object)
        self.states.fill(Reading())

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        final = (self._limits[self.rows] == position + 1).tolist()
        forbidden = []
        for row, (states, written) in enumerate(zip(self.states.tolist(), tokens.tolist(), strict=True)):
            for beam, reading in enumerate(map(self._banned.after, states, written)):
                self.states[row, beam] = reading
                forbidden.append(self._banned.forbidden(reading, final[row]))
        owners = np.repeat(np.arange(tokens.size), [len(symbols) for symbols in forbidden])
        rows, beams = np.divmod(owners, tokens.shape[1])
        scores[rows, beams, np.concatenate(forbidden)] = -np.inf


_MOST_UNFINISHED = 64  # hypotheses still short of a phrase, unless the beam is wider
Choice = tuple[str, ...]  # phrases of which any one will do
_Candidate = tuple[float, int, int]  # total, parent, token


class Bank(NamedTuple):
    """How far a hypothesis is from holding every phrase. Only those in one bank compete."""

    tokens: float  # still to write
    size: float  # in bytes; a phrase's usual first token need not lower the count of tokens
    open_word: bool  # it ends in a phrase, which more letters would undo
    unwritten: tuple[Choice, ...] = ()


_DONE = Bank(0, 0, False)


class Progress(NamedTuple):
    reading: Reading
    missing: frozenset[Choice]


class Outlook(NamedTuple):
    bank: Bank
    advancing: list[int]  # symbols that start or continue a missing phrase


def phrase_cost(phrase: str, spelling: Spelling) -> float:
    """The tokens that add `phrase` to a text; infinite if the vocabulary cannot spell it."""
    spaced, bare = spelling.cost(f" {phrase}".encode()), spelling.cost(phrase.encode())
    return spaced if joins(phrase[0]) and spaced < math.inf else min(spaced, bare)


def _without(missing: frozenset[Choice], found: list[str]) -> frozenset[Choice]:
    return frozenset(choice for choice in missing if set(choice).isdisjoint(found)) if found else missing


class _Goal:
    """The phrases of one sequence. Each is a tuple of alternatives, of which one must be written."""

    def __init__(self, phrases: Iterable[Choice], spelling: Spelling) -> None:
        self._costs = {choice: min(phrase_cost(one, spelling) for one in choice) for choice in phrases}
        self._matcher, self._spelling = PhraseMatcher(chain(*self._costs)), spelling
        self._outlooks: dict[Progress, Outlook] = {}
        self._moves: dict[tuple[Progress, int], tuple[Progress, Bank]] = {}
        self.start = Progress(Reading(), frozenset(self._costs))
        # For hypotheses still short of a phrase: about two in each bank.
        size = sum(len(phrase.encode()) + 1 for phrase in chain(*self._costs))
        self.places = min(size * 2 ** len(self._costs), _MOST_UNFINISHED)

    def after(self, progress: Progress, symbol: int) -> tuple[Progress, Bank]:
        move = self._moves.get((progress, symbol))
        if move is None:
            reached = self._read(progress, symbol)
            move = self._moves[progress, symbol] = (reached, self.outlook(reached).bank)
        return move

    def _read(self, progress: Progress, symbol: int) -> Progress:
        if not progress.missing:
            return progress
        reading, found = self._matcher.read(progress.reading, self._spelling.pieces[symbol])
        return Progress(reading, _without(progress.missing, found))

    def outlook(self, progress: Progress) -> Outlook:
        if progress not in self._outlooks:
            self._outlooks[progress] = self._look_ahead(progress)
        return self._outlooks[progress]

    def _look_ahead(self, progress: Progress) -> Outlook:
        unwritten = _without(progress.missing, self._matcher.at_end(progress.reading))
        sizes = {choice: min(len(phrase.encode()) for phrase in choice) + 1 for choice in unwritten}
        total, size = sum(self._costs[choice] for choice in unwritten), sum(sizes.values())
        fewest, advancing = (math.inf if unwritten else 0, size), set()
        for choice in unwritten:
            for text in (text for phrase in choice for text in self._completions(phrase, progress.reading)):
                tokens = total - self._costs[choice] + self._spelling.cost(text)
                fewest = min(fewest, (tokens, size - sizes[choice] + len(text)))
                steps = self._spelling.first_pieces(text)
                advancing |= {symbol for symbol, rest in steps if self._spelling.cost(rest) < math.inf}
        return Outlook(
            Bank(*fewest, unwritten != progress.missing, tuple(sorted(unwritten))), sorted(advancing)
        )

    def _completions(self, phrase: str, reading: Reading) -> Iterator[bytes]:
        """What could be written next to finish `phrase`."""
        yield f" {phrase}".encode()
        rests = [phrase[len(start) :] for start in reading.begun if phrase.startswith(start)]
        if reading.last == " " or not joins(phrase[0]):
            rests.append(phrase)
        for rest in map(str.encode, rests):
            if rest.startswith(reading.pending):
                yield rest[len(reading.pending) :]


class Require(Constraint):
    """No output ends before it holds its phrases. Give `allocate` to the beam search, to get them in."""

    def __init__(self, inner: Stepper, phrases: Sequence[Iterable[Choice]], spelling: Spelling) -> None:
        super().__init__(inner, len(phrases))
        self._goals, self._spelling = [_Goal(own, spelling) for own in phrases], spelling
        self.states = np.empty((len(phrases), 1), object)
        for row, goal in enumerate(self._goals):
            self.states[row, 0] = goal.start

    def restrict(self, scores: Scores, tokens: NDArray[np.int64], position: int) -> None:
        unfinished = np.zeros(tokens.shape, bool)
        for row, (states, written) in enumerate(zip(self.states.tolist(), tokens.tolist(), strict=True)):
            for beam, (progress, bank) in enumerate(map(self._goals[self.rows[row]].after, states, written)):
                self.states[row, beam], unfinished[row, beam] = progress, bank.tokens > 0
        scores[(*np.nonzero(unfinished), END)] = -np.inf

    def allocate(
        self, log_probs: Scores, totals: NDArray[np.float64], beam: int
    ) -> tuple[NDArray, NDArray, NDArray]:
        """`beam` places go to hypotheses that hold every phrase, and further ones to each bank in turn."""
        scores = on_host(log_probs)
        _, parents, tokens = top_k(scores, totals, 2 * beam)
        favourites = scores.argmax(2)
        chosen = []
        for row, sequence in enumerate(self.rows):
            candidates = set(zip(parents[row].tolist(), tokens[row].tolist(), strict=True))
            if self._goals[sequence].places:
                for parent in np.flatnonzero(totals[row] > -np.inf).tolist():
                    proposed = self._proposals(row, parent, scores[row, parent])
                    candidates.update((parent, token) for token in (int(favourites[row, parent]), *proposed))
            beams, symbols = np.array(sorted(candidates)).T
            sums = totals[row, beams] + scores[row, beams, symbols]
            order = np.argsort(-sums, kind="stable")[: np.count_nonzero(sums > -np.inf)]
            possible = zip(sums[order].tolist(), beams[order].tolist(), symbols[order].tolist(), strict=True)
            chosen.append(self._share_places(row, possible, beam))
        table = np.tile([-np.inf, 0, END], (len(chosen), max(1, *map(len, chosen)), 1))
        for row, entries in enumerate(chosen):
            table[row, : len(entries)] = np.reshape(entries, (-1, 3))
        return table[:, :, 0], table[:, :, 1].astype(np.int64), table[:, :, 2].astype(np.int64)

    def _proposals(self, row: int, parent: int, scores: NDArray) -> list[int]:
        """Tokens that deserve a try however unlikely they are."""
        progress = self.states[row, parent]
        bank, advancing = self._goals[self.rows[row]].outlook(progress)
        if not bank.open_word:
            return [END, *advancing]
        enders = self._spelling.word_enders(progress.reading.last)
        return [END, *advancing, int(np.where(enders, scores, -np.inf).argmax())]

    def _share_places(self, row: int, candidates: Iterable[_Candidate], beam: int) -> list[_Candidate]:
        """Of candidates that come best first: those that end, and those that go on."""
        goal, states = self._goals[self.rows[row]], self.states[row].tolist()
        ending: list[_Candidate] = []
        queue: list[tuple[bool, int, int, float, int, _Candidate]] = []
        members: Counter[Bank] = Counter()
        tiers: Counter[tuple[int, float]] = Counter()
        for candidate in candidates:
            _, parent, token = candidate
            if token == END:
                if len(ending) + members[_DONE] < beam:
                    ending.append(candidate)
                continue
            bank = goal.after(states[parent], token)[1]
            # When places run short, each count of tokens to write still gets its turn.
            rank, tier = members[bank], (members[bank], bank.tokens)
            is_assured = not queue or (bank == _DONE and rank < beam)
            queue.append((not is_assured, rank, tiers[tier], bank.tokens, len(queue), candidate))
            members[bank] += 1
            tiers[tier] += 1
        places = beam + (max(beam, goal.places) if goal.places else 0)
        return ending + [entry[-1] for entry in sorted(queue)[:places]]
