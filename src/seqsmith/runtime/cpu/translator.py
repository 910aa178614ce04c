"""The engine's encoder-decoder, which restates `networks/encoder_decoder.py` and its pointer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.symbols import CONTROL_SYMBOLS, PAD
from seqsmith.data.batching import Indices, Sequences, sorted_batches
from seqsmith.generation import Hypothesis, SearchSettings
from seqsmith.generation.forcing import forced_log_probs
from seqsmith.kernels.cpu import LANES
from seqsmith.runtime.cpu import decoding
from seqsmith.runtime.cpu.arguments import FLOAT_BYTES, Scores
from seqsmith.runtime.cpu.operations import add, embed, follow, linear, log_softmax, logits
from seqsmith.runtime.cpu.program import BATCH, MAIN, ROWS, SYMBOLS, Program, Space, Value
from seqsmith.runtime.cpu.screening import is_worth_screening, screen
from seqsmith.runtime.cpu.shortlist import SHORTLIST, CompiledShortlist
from seqsmith.runtime.cpu.stacks import decode, encode
from seqsmith.runtime.cpu.stored import Dense, Options, Weights, holds_int8
from seqsmith.runtime.cpu.workspace import ALL_SCORES, CompiledNetwork, Layout, Workspace
from seqsmith.storage.folder import Arrays

_WHOLE, _LISTED = "whole vocabulary", "shortlist"  # the output layers
_SCREENED = "best symbol only"
_SOFTMAX = "softmax"  # what turns the first one's logits into log-probabilities
_CURSOR_MOVES = range(CONTROL_SYMBOLS, CONTROL_SYMBOLS + 2)  # the edits that keep and delete a source token

_ROWS_AT_ONCE = 30  # in the compiled search
_CACHED_BYTES = 2**22
_STATE_BYTES = 2**28  # that a thread may reserve for its hypotheses
_BATCHES_PER_THREAD, _REFILLS = 4, 12
_NO_SYMBOLS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class TranslatorShape:
    """The arguments of `EncoderDecoder`, with the settings of its stacks in their place."""

    encoder: Mapping[str, Any]
    decoder: Mapping[str, Any]
    source_symbols: int | None
    target_symbols: int
    tie_output: bool = True
    copying: bool = False
    edits: bool = False  # whether it has a `WordCursor` over single tokens


class CompiledTranslator(CompiledNetwork):
    has_search = True
    hypotheses_at_once = 120  # for Python's searches

    def __init__(self, shape: TranslatorShape, arrays: Arrays, threads: int | None = None) -> None:
        super().__init__(threads, shape, arrays)
        weights, self._symbols, self._copying = Weights(arrays), shape.target_symbols, shape.copying
        self._encoder = Program(integers=holds_int8(arrays))
        self._decoder = Program(stepwise=True, integers=self._encoder.integers)

        def table(name: str, symbols: int, stack: Mapping[str, Any]) -> NDArray[np.float32]:
            return weights[name].tensor("weight", symbols, Options(stack).count("width"))

        source = target = output = table("target_embedding", self._symbols, shape.decoder)
        if shape.source_symbols:
            source = table("source_embedding", shape.source_symbols, shape.encoder)
        if not shape.tie_output:
            output = table("output_embedding", self._symbols, shape.decoder)
        memory = encode(
            embed(self._encoder, source),
            shape.encoder,
            weights["encoder"],
            by_token=shape.copying or shape.edits,
        )
        self._unfold = memory.unfold
        inputs = embed(self._decoder, target)
        if shape.edits:
            projection = weights["cursor", "projection"].linear(memory.values.width, inputs.width)
            inputs = add(inputs, follow(self._decoder, linear(memory.values, projection), _CURSOR_MOVES))
        hidden = decode(inputs, memory, shape.decoder, weights["decoder"])
        output_layer = Dense(output, weights.tensor("prior", self._symbols))
        with self._decoder.part(_WHOLE):
            scores = logits(hidden, output_layer)
        with self._decoder.part(_SOFTMAX):
            log_softmax(scores)
            if shape.copying:
                _mix_copies(hidden, memory.values, weights["pointer"], self._symbols)
        self._shortlist = None
        if weights[SHORTLIST].exist and not shape.copying:
            with self._decoder.part(_LISTED):
                self._shortlist = CompiledShortlist(hidden, output_layer, weights[SHORTLIST], len(source))
        self._scoring = self._ranking = _WHOLE if self._shortlist is None else _LISTED
        if not (self._shortlist or shape.copying or self._decoder.integers) and is_worth_screening(
            output_layer
        ):
            with self._decoder.part(_SCREENED):
                screen(hidden, output_layer)
            self._ranking = _SCREENED
        weights.check_all_used()
        self._layout = Layout(self._encoder, self._decoder)
        self._idle: dict[int, tuple[Workspace, decoding.Search]] = {}  # at most one, from a single sentence
        self._weight_bytes = sum(array.nbytes for name, array in arrays.items() if SHORTLIST not in name)

    def _taken(self, sources: Sequences, batch: Indices) -> Sequences:
        """These sources, as the encoder reads them. A model that copies may change them."""
        is_all = len(batch) == len(sources) == 1 and len(sources.ids) == sources.lengths[0]
        taken = sources if is_all and not self._copying else sources.take(batch)
        if self._unfold is None:
            return taken
        lengths = self._unfold(taken.lengths)
        unfolded = Sequences(np.full(lengths.sum(), PAD, np.int32), lengths)
        unfolded.ids[unfolded.rows(np.arange(len(batch)), taken.lengths)] = taken.ids
        return unfolded

    def _encoded(self, sources: Sequences, symbols: int, idle: Workspace | None = None) -> Workspace:
        """A workspace with these sources, which are sorted longest first, and scores for so many symbols."""
        if sources.ids.min(initial=0) < 0 or (self._copying and sources.ids.max(initial=0) >= symbols):
            raise ValueError("a source has an id that is no symbol's")
        workspace = idle or Workspace(self._layout)
        workspace[SYMBOLS] = symbols
        workspace.read_sequences(self._encoder, sources.ids, sources.lengths)
        return workspace

    def stepper(self, sources: Sequences, batch: Indices, symbols: int | None) -> decoding.Steps:
        order = np.argsort(-sources.lengths[batch], kind="stable")
        width = max(self._symbols, symbols or 0) if self._copying else self._symbols
        workspace = self._encoded(self._taken(sources, batch[order]), width)
        return decoding.Steps(workspace, self._decoder, (MAIN, _WHOLE, _SOFTMAX), np.argsort(order))

    def target_log_probs(self, sources: Sequences, targets: Sequences, batch: Indices) -> NDArray[np.float32]:
        return forced_log_probs(self.stepper, sources.take(batch), targets.take(batch), self._symbols)

    # The compiled search

    def _slots(self, limits: Any, beam: int) -> Any:
        """How many searches with these limits fit in one workspace."""
        cell_bytes = FLOAT_BYTES * (self._layout.widths[Space.STATE] + 6)
        return _STATE_BYTES // (beam * cell_bytes) // (limits + 1)

    def can_search(self, limits: Indices, beam: int) -> NDArray[np.bool_]:
        """The search reserves memory for the longest output allowed. Python's takes only what it needs."""
        return self._slots(limits, beam) > 0

    def _sequences_at_once(self, beam: int) -> int:
        """Few, to stay in the cache; but weights that do not fit there are best shared among more."""
        return max(1, (_ROWS_AT_ONCE if self._weight_bytes <= _CACHED_BYTES else 3 * _ROWS_AT_ONCE) // beam)

    def search_batches(self, lengths: Indices, beam: int, batch_size: int | None) -> list[Indices]:
        """Each is one thread's work for a while. Its sources take about the memory of the weights."""
        if len(lengths) == 1:
            return [np.zeros(1, np.int64)]
        threads, at_once = self.threads, self._sequences_at_once(beam)
        share = math.ceil(len(lengths) / threads)
        if threads > 1:  # several for each thread, and as many, so that all end together
            share = math.ceil(share / min(_BATCHES_PER_THREAD, math.ceil(share / at_once)))
        token_bytes = FLOAT_BYTES * max(LANES, self._layout.widths[Space.SOURCE])
        tokens = max(_CACHED_BYTES, self._weight_bytes) // token_bytes
        return sorted_batches(lengths, batch_size or min(share, _REFILLS * at_once), tokens)

    def _plan(self, limits: list[int], settings: SearchSettings, nbest: int, scored: bool) -> decoding.Plan:
        has_lists, count, longest = self._shortlist is not None, len(limits), max(limits)
        if self._copying:
            code, scores = self._decoder.code(MAIN, _WHOLE, _SOFTMAX), Scores.LOG_PROBABILITIES
        elif (
            scored or settings.beam > 1
        ):  # the search takes each row's softmax while that row is in the cache
            code, scores = self._decoder.code(MAIN, self._scoring), Scores.LOGITS
        else:
            code, scores = self._decoder.code(MAIN, self._ranking), Scores.RANKING
        slots = min(
            count, self._sequences_at_once(settings.beam), max(1, self._slots(longest, settings.beam))
        )
        steps, reach = longest + 1, self._decoder.reach
        return decoding.Plan(code, scores, has_lists, settings, nbest, count, slots, steps, reach)

    def search(
        self,
        sources: Sequences,
        batch: Indices,
        limits: Indices,
        settings: SearchSettings,
        nbest: int,
        scored: bool = True,
    ) -> list[list[Hypothesis]]:
        """As `beam_search`, for one of the `search_batches`. Its only constraint is `min_length`.

        Unless the hypotheses are to be `scored`, only their tokens count.
        """
        taken, unseen = self._taken(sources, batch), _NO_SYMBOLS
        if self._copying:  # only this batch's unseen symbols get a column
            is_unseen = taken.ids >= self._symbols
            unseen, places = np.unique(taken.ids[is_unseen], return_inverse=True)
            taken.ids[is_unseen] = self._symbols + places
        workspace, search = self._idle.pop(0, (None, None))
        workspace = self._encoded(taken, self._symbols + len(unseen), workspace)
        if self._shortlist is not None:
            self._shortlist.choose(workspace, taken)
        plan = self._plan(own_limits := limits.tolist(), settings, nbest, scored)
        search = search if search and search.serves(plan) else decoding.Search(plan)
        found = search.run(workspace, own_limits)
        if len(batch) == 1 and all(space.nbytes <= _CACHED_BYTES for space in workspace.spaces.values()):
            self._idle[0] = workspace, search
        if not len(unseen):
            return found
        ids = np.concatenate([np.arange(self._symbols), unseen])
        return [[replace(one, tokens=ids[one.tokens].tolist()) for one in own] for own in found]


def _mix_copies(hidden: Value, memory: Value, weights: Weights, symbols: int) -> None:
    width = hidden.width
    weights.tensor("hiding", symbols)  # only for training
    keys = linear(memory, weights["key"].linear(memory.width, width, bias=False).scaled(width**-0.5))
    both = linear(
        hidden, Dense.stack(weights["query"].linear(width, width), weights["gates"].linear(width, 2))
    )
    queries, gates = both.part(0, width), both.part(width, 2)
    hidden.program.call("output.mix_copies", ROWS, ALL_SCORES, symbols, queries, keys, gates, BATCH)
