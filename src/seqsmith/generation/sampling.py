"""Drawing outputs at random."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import END, START
from seqsmith.generation.beam import Hypothesis, forbid_invalid
from seqsmith.generation.settings import SearchSettings
from seqsmith.generation.stepper import Scores, Stepper, on_host, pick

_BLOCK = 128  # symbols


def random_streams(texts: Iterable[str], seed: int | None) -> list[np.random.Generator]:
    """A stream for each input, which depends only on the seed, its text and how often that came before."""
    entropy = np.random.SeedSequence(seed).entropy
    seen: Counter[str] = Counter()
    streams = []
    for text in texts:
        key = hashlib.sha256(f"{entropy} {seen[text]} {text}".encode()).digest()
        streams.append(np.random.default_rng(int.from_bytes(key)))
        seen[text] += 1
    return streams


def sample(
    stepper: Stepper,
    limits: NDArray[np.int64],
    streams: Sequence[np.random.Generator],
    settings: SearchSettings,
    count: int = 1,
) -> list[list[Hypothesis]]:
    """`count` independent outputs of each sequence, as drawn. One that runs out of legal tokens is lost."""
    results: list[dict[int, Hypothesis]] = [{} for _ in limits]
    running = np.arange(len(limits))  # which sequence each row of the batch is
    totals = np.zeros((len(limits), count))
    alive = np.ones((len(limits), count), bool)
    history = np.full((len(limits), count, 1), START)
    draws = np.tile(np.arange(count), (len(limits), 1))  # which of its sequence's samples each beam is

    for position in range(int(limits.max()) + 1):
        # All samples start from one beam.
        beams = np.arange(draws.shape[1]) if position else np.zeros(count, np.int64)
        log_probs = stepper.step(history[:, : beams[-1] + 1, -1].copy(), position)
        capped = limits[running] == position
        forbid_invalid(log_probs, position, capped)
        uniform = pick(np.stack([streams[sequence].random(count) for sequence in running.tolist()]), draws)
        alive &= on_host((log_probs > -np.inf).any(2))[:, beams] > 0
        rows, places = np.nonzero(alive)
        tokens = np.full(alive.shape, END)
        tokens[alive] = draw_symbols(log_probs[rows, beams[places]], uniform[alive], settings)
        totals[alive] += on_host(log_probs[rows, beams[places], tokens[alive]])

        for row, place in zip(*np.nonzero(alive & (tokens == END)), strict=True):
            total, output = float(totals[row, place]), history[row, place, 1:].tolist()
            score = total / (position + 1) ** settings.length_penalty
            results[running[row]][draws[row, place]] = Hypothesis(output, total, score, bool(capped[row]))
        alive &= tokens != END
        kept = np.flatnonzero(alive.any(1))
        if not len(kept):
            break
        going = np.tile(np.arange(len(beams)), (len(kept), 1))
        if isinstance(log_probs, np.ndarray) and (width := alive.sum(1).max()) < len(beams):
            going = np.argsort(~alive[kept], axis=1, kind="stable")[:, :width]  # a CPU pays for ended ones
        staying = kept[:, None], going
        history = np.concatenate([history, tokens[:, :, None]], 2)[staying]
        totals, alive, draws = totals[staying], alive[staying], draws[staying]
        running = running[kept]
        stepper.select(kept, beams[going])
    return [[found[draw] for draw in sorted(found)] for found in results]


def draw_symbols(
    log_probs: Scores, uniform: NDArray[np.float64], settings: SearchSettings
) -> NDArray[np.int64]:
    """A symbol for each row: after the temperature, then top-k, then top-p. Ties at a cut all stay in."""
    temperature = min(max(settings.temperature or 1.0, 1e-20), 1e20)  # within float32's range
    if not isinstance(log_probs, np.ndarray) and not log_probs.is_mps:  # which has no float64
        return _draw_on_device(log_probs, uniform, temperature, settings)
    log_probs = on_host(log_probs)
    weights = log_probs - log_probs.max(1, keepdims=True)
    np.exp(np.divide(weights, temperature, out=weights), out=weights)
    if settings.top_k is not None and settings.top_k < weights.shape[1]:
        weights *= log_probs >= np.partition(log_probs, -settings.top_k, axis=1)[:, -settings.top_k, None]
    if settings.top_p is not None and settings.top_p < 1:
        descending = np.sort(weights, axis=1)[:, ::-1]
        mass = descending.cumsum(1, dtype=np.float64)
        last = (mass >= settings.top_p * mass[:, -1:]).argmax(1)
        weights *= weights >= np.take_along_axis(descending, last[:, None], 1)
    # A running sum is slow, so it is taken over blocks, and then inside the block that is drawn.
    sums = np.add.reduceat(weights, np.arange(0, weights.shape[1], _BLOCK), axis=1)
    blocks, uniform = _draw_columns(sums, uniform)
    symbols = blocks[:, None] * _BLOCK + np.arange(_BLOCK)
    inside = np.take_along_axis(weights, np.minimum(symbols, weights.shape[1] - 1), 1)
    return symbols[:, 0] + _draw_columns(inside * (symbols < weights.shape[1]), uniform)[0]


def _draw_columns(
    weights: NDArray, uniform: NDArray[np.float64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The column in which each row's number falls, and where within it, from 0 to just below 1."""
    mass, rows = weights.cumsum(1, dtype=np.float64), np.arange(len(weights))
    points = uniform * mass[:, -1]
    columns = (mass > points[:, None]).argmax(1)
    return columns, np.clip(1 - (mass[rows, columns] - points) / weights[rows, columns], 0, 1 - 1e-12)


def _draw_on_device(
    log_probs: Scores, uniform: NDArray[np.float64], temperature: float, settings: SearchSettings
) -> NDArray[np.int64]:
    """The same draw from a tensor, of which only the chosen symbols travel to the host."""
    weights = ((log_probs - log_probs.amax(1, keepdim=True)) / temperature).exp().double()
    if settings.top_k is not None and settings.top_k < weights.shape[1]:
        weights *= log_probs >= log_probs.topk(settings.top_k).values[:, -1:]
    if settings.top_p is not None and settings.top_p < 1:
        descending = weights.sort(1, descending=True).values
        mass = descending.cumsum(1)
        weights *= weights >= descending.gather(
            1, (mass < settings.top_p * mass[:, -1:]).sum(1, keepdim=True)
        )
    mass = weights.cumsum(1)
    # A parallel sum can rise by a rounding error where the weight is 0.
    passed = (mass > mass.new_tensor(uniform)[:, None] * mass[:, -1:]) & (weights > 0)
    return passed.byte().argmax(1).cpu().numpy()
