"""Words that are written as one without any mark, such as `cannot`, or an Arabic word and its conjunction."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Self

from seqsmith.text.lexicon import Sentence, fold, hashed

_FEWEST_HOSTS = 3  # different words from which a clitic is learned
_LONGEST_CLITIC = 6


@dataclass(frozen=True)
class Contractions:
    """The contractions of the training data, and the clitics that also come off other words."""

    cuts: dict[str, list[int]] = field(default_factory=dict)  # by each one's hash
    prefixes: Sequence[str] = ()
    suffixes: Sequence[str] = ()

    @classmethod
    def learn(cls, sentences: Iterable[Sentence], contracted: Iterable[Sentence]) -> Self:
        """Each of `contracted` lists some words of the sentences that were written as one."""
        found = Counter(tuple(map(fold, parts)) for parts in contracted if "'" not in fold("".join(parts)))
        if not found:
            return cls()
        words = Counter(map(fold, chain.from_iterable(sentences)))
        usual = [parts for parts, count in found.most_common()[::-1] if count > words["".join(parts)]]

        def clitics(hosts: Counter[str], hosts_of: Callable[[str], Iterable[str]]) -> list[str]:
            """Those that come off known words more often than they only seem to, as the s of `cats` does."""
            short = (
                one for one, count in hosts.items() if count >= _FEWEST_HOSTS and len(one) <= _LONGEST_CLITIC
            )
            kept = [one for one in short if hosts[one] > sum(host in words for host in hosts_of(one))]
            return sorted(kept, key=lambda one: (-len(one), one))

        return cls(
            {hashed("".join(parts)): list(accumulate(map(len, parts[:-1]))) for parts in usual},
            clitics(
                Counter(parts[0] for parts in usual),
                lambda prefix: (word[len(prefix) :] for word in words if word.startswith(prefix)),
            ),
            clitics(
                Counter(parts[-1] for parts in usual),
                lambda suffix: (word[: -len(suffix)] for word in words if word.endswith(suffix)),
            ),
        )

    def find(self, word: str, known: Callable[[str], bool]) -> list[int]:
        """Where further words start within this one. A new word loses clitics only if a known one is left."""
        if not self.cuts or len(folded := fold(word)) != len(word):
            return []
        if (cuts := self.cuts.get(hashed(folded))) is not None or known(word):
            return cuts or []
        starts = [0, *(len(one) for one in self.prefixes if folded.startswith(one))]
        ends = [len(word), *(len(word) - len(one) for one in self.suffixes if folded.endswith(one))]
        for start, end in ((start, end) for end in ends for start in starts if start < end):
            inner = self.cuts.get(hashed(folded[start:end]))
            if inner or known(word[start:end]):
                return sorted({start, *(start + cut for cut in inner or ()), end} - {0, len(word)})
        return []
