"""Runs in fairseq's environment: time its beam search to a fixed length, on a model of given sizes.

The argument is a JSON file. The weights are untrained, since at a fixed length they change no work.
"""

import json
import sys
import time
from pathlib import Path

import torch
from fairseq import options
from fairseq.data import Dictionary, data_utils
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.sequence_generator import SequenceGenerator
from fairseq.tasks.translation import TranslationTask


def dictionary(size: int) -> Dictionary:
    symbols = Dictionary()
    for number in range(len(symbols), size):
        symbols.add_symbol(str(number))
    return symbols


def sentences_per_second(job: dict) -> float:
    """At the best of the batch sizes. The generator alone is timed."""
    arguments = options.parse_args_and_arch(options.get_training_parser(), ["unused", *job["flags"]])
    source, target = map(dictionary, job["symbols"])
    model = ARCH_MODEL_REGISTRY[arguments.arch].build_model(
        arguments, TranslationTask(arguments, source, target)
    )
    model.make_generation_fast_(beamable_mm_beam_size=5, need_attn=False)
    generator = SequenceGenerator(
        [model], target, beam_size=5, max_len_b=job["length"], min_len=job["length"]
    )
    sources, clock, times = (
        sorted(map(torch.tensor, job["sources"]), key=len),
        getattr(time, job["clock"]),
        [],
    )
    for size in job["batch_sizes"]:
        batches = [
            {
                "src_tokens": data_utils.collate_tokens(some, source.pad(), left_pad=True),
                "src_lengths": torch.tensor([len(one) for one in some]),
            }
            for some in (sources[start : start + size][::-1] for start in range(0, len(sources), size))
        ]
        began = clock()
        found = [best[0] for batch in batches for best in generator.generate([model], {"net_input": batch})]
        times.append(clock() - began)
        assert {len(one["tokens"]) for one in found} == {job["length"] + 1}
    return len(sources) / min(times)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(json.dumps([sentences_per_second(job) for job in json.loads(path.read_text())]))
