"""The engine's language model, with PyTorch as its oracle."""

import numpy as np
import pytest
import torch
from stacks import LANGUAGE_CASES, disturbed

from seqsmith.architectures.assembly import build_decoder, complete_stack, stack_settings_class
from seqsmith.blocks.stack import MemoryShape
from seqsmith.core.symbols import START
from seqsmith.data.batching import Sequences
from seqsmith.data.windows import Corpus
from seqsmith.networks.adaptive_softmax import AdaptiveSoftmax
from seqsmith.networks.language_model import LanguageModel
from seqsmith.runtime.cpu.language_model import CompiledLanguageModel, LanguageShape
from seqsmith.runtime.cpu.stored import Unsupported
from seqsmith.tasks.lm.scoring import corpus_log_probs
from seqsmith.training.checkpoint import weight_arrays

SYMBOLS, WINDOW = 50, 40
CASES = [name for name in LANGUAGE_CASES if name != "convcap"]


def build(case, cutoffs=(9, 30)):
    torch.manual_seed(0)
    given = {"width": 24, "layers": 2} | LANGUAGE_CASES[case]
    tree = complete_stack("decoder", given | stack_settings_class("decoder", given["name"]).without_source)
    softmax = AdaptiveSoftmax(SYMBOLS, 24, cutoffs, tie_output=not cutoffs)
    softmax.set_frequencies(np.random.default_rng(0).integers(0, 100, SYMBOLS))
    network = disturbed(LanguageModel(softmax, build_decoder(tree, MemoryShape(0)), WINDOW))
    return network, LanguageShape(tree, WINDOW, SYMBOLS, cutoffs, not cutoffs), weight_arrays(network)


@pytest.mark.parametrize("cutoffs", [(), (9, 30)])
@pytest.mark.parametrize("case", CASES)
def test_lines_of_any_length_score_as_in_pytorch(case, cutoffs):
    network, *arguments = build(case, cutoffs)
    random = np.random.default_rng(0)
    lines = Sequences.pack(random.integers(0, SYMBOLS, length) for length in (3, 1100, 1, 1030, 41))
    corpus = Corpus.of_text(lines, START, False)
    ours = corpus_log_probs(CompiledLanguageModel(*arguments, 2), corpus)
    np.testing.assert_allclose(ours, corpus_log_probs(network, corpus), atol=2e-4)


@pytest.mark.parametrize("case", CASES)
def test_steps_past_the_window_with_changing_beams_are_as_in_pytorch(case):
    network, *arguments = build(case)
    random = np.random.default_rng(0)
    prompts = random.integers(0, SYMBOLS, (2, 30))
    steppers, shape = [one.stepper(prompts) for one in (CompiledLanguageModel(*arguments), network)], (2, 1)
    for position in range(45):
        tokens = random.integers(0, SYMBOLS, shape)
        np.testing.assert_allclose(*(one.step(tokens, position) for one in steppers), atol=2e-4)
        kept = np.array([1]) if position == 40 else np.arange(shape[0])
        beams = random.integers(0, shape[1], (len(kept), 3))
        for one in steppers:
            one.select(kept, beams)
        shape = beams.shape


def test_ranks_that_are_no_permutation_are_declined():
    _, shape, arrays = build("gru")
    arrays["symbols.order"][0] = 10**9
    with pytest.raises(Unsupported):
        CompiledLanguageModel(shape, arrays)
