"""The progress reports of training, and the meter of loss and speed behind them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """Where training stands, reported about once a second."""

    step: int
    epoch: float
    seconds: float  # since the command began, earlier attempts included
    fraction: float | None  # of the budget; None without one
    loss: float  # per token since the last report, with label smoothing
    tokens_per_second: float
    unit: str = "tokens"  # what the loss and the speed count: texts or questions in some tasks


@dataclass
class Meter:
    """Sums over training steps, without the time spent on validating and saving."""

    loss: float = 0.0
    tokens: int = 0
    seconds: float = 0.0

    def add(self, loss: float, tokens: int, seconds: float) -> None:
        self.loss, self.tokens, self.seconds = self.loss + loss, self.tokens + tokens, self.seconds + seconds

    def take(self) -> tuple[float, float]:
        """Return the loss per token and the tokens per second, and reset the sums."""
        rates = (self.loss / self.tokens, self.tokens / max(self.seconds, 1e-9))
        self.loss, self.tokens, self.seconds = 0.0, 0, 0.0
        return rates
