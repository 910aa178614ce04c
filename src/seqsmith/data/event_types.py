"""What the readers of timed sentences give."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple


class Event(NamedTuple):
    """A sentence about a stretch of a video, in seconds."""

    start: float
    end: float
    sentence: str


@dataclass(frozen=True)
class Videos:
    """Videos in file order, each with its events in file order."""

    names: list[str]
    durations: list[float | None]
    events: list[list[Event]]
    lines: list[int]  # each video's place in the file, counted from 1
    origin: str  # what messages call the data
    unit: str = "item"  # what `lines` count

    def __len__(self) -> int:
        return len(self.names)

    def select(self, indices: Iterable[int]) -> "Videos":
        """The videos at these positions, in this order."""
        chosen = list(indices)
        return replace(
            self,
            names=[self.names[index] for index in chosen],
            durations=[self.durations[index] for index in chosen],
            events=[self.events[index] for index in chosen],
            lines=[self.lines[index] for index in chosen],
        )

    def digest(self) -> str:
        """A hash of the names, durations and events, the same whichever format they came in."""
        return hashlib.sha256(json.dumps([self.names, self.durations, self.events]).encode()).hexdigest()

    def by_name(self) -> dict[str, list[Event]]:
        """As the scores take them."""
        return dict(zip(self.names, self.events, strict=True))
