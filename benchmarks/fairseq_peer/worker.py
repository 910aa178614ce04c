"""Jobs that run inside fairseq's environment: `worker.py JOB JSON_ARGUMENTS RESULT_FILE`.

Training is the stock `fairseq-train` loop; hooks only read the clock, count tokens and validate.
"""

import ctypes
import gzip
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import sacrebleu
import sentencepiece as spm
import torch
from fairseq import checkpoint_utils, options
from fairseq.dataclass.configs import GenerationConfig
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.trainer import Trainer
from fairseq_cli import preprocess as fairseq_preprocess
from fairseq_cli import train as fairseq_train

SPLITS = {"train": "train", "valid": "val", "test": "test_2016_flickr"}
LANGUAGES = ("de", "en")


def read_lines(data: str, split: str, language: str) -> list[str]:
    raw = gzip.decompress((Path(data) / f"{SPLITS[split]}.{language}.gz").read_bytes())
    return raw.decode("utf-8").removesuffix("\n").split("\n")


def prepare(data: str, folder: str, source_pieces: int, target_pieces: int | None) -> dict[str, Any]:
    """Learn BPE and binarise. Without `target_pieces`, both sides share one vocabulary."""
    start, out, joint = time.perf_counter(), Path(folder), target_pieces is None
    out.mkdir(parents=True, exist_ok=True)
    groups = [(LANGUAGES, source_pieces)] if joint else [(("de",), source_pieces), (("en",), target_pieces)]
    for languages, size in groups:
        lines = (line for language in languages for line in read_lines(data, "train", language))
        spm.SentencePieceTrainer.train(
            sentence_iterator=lines,
            model_prefix="bpe",
            model_type="bpe",
            vocab_size=size,
            character_coverage=1.0,
            num_threads=torch.get_num_threads(),
            minloglevel=2,
        )
        tokenizer = spm.SentencePieceProcessor(model_file="bpe.model")
        # Every piece is listed, so symbol n + 1 is piece n; fairseq adds only the padding symbol.
        Path(f"dict.{languages[0]}").write_text(
            "".join(f"{tokenizer.id_to_piece(i)} 1\n" for i in range(3, size)), encoding="utf-8"
        )
        for language in languages:
            (out / f"bpe.{language}.model").write_bytes(tokenizer.serialized_model_proto())
            for split in SPLITS:
                pieces = tokenizer.encode(read_lines(data, split, language), out_type=str)
                text = "".join(" ".join(line) + "\n" for line in pieces)
                Path(f"{split}.{language}").write_text(text, encoding="utf-8")
    flags = "-s de -t en --trainpref train --validpref valid --testpref test --workers 2 --srcdict dict.de "
    flags += "--joined-dictionary" if joint else "--tgtdict dict.en"
    for stale in out.glob("dict.*.txt"):
        stale.unlink()
    fairseq_preprocess.main(
        options.get_preprocessing_parser().parse_args([*flags.split(), "--destdir", folder])
    )
    return {"seconds": time.perf_counter() - start}


def translate(task: Any, model: Any, split: str, beam: int, batch_size: int) -> tuple[list[list[str]], float]:
    """Best hypotheses as pieces in corpus order, and the seconds spent inside the generator."""
    if split not in task.datasets:
        task.load_dataset(split)
    dataset = task.dataset(split)
    generator = task.build_generator([model], GenerationConfig(beam=beam, max_len_a=1.5, max_len_b=10))
    order = dataset.ordered_indices()
    outputs: list[list[str]] = [[] for _ in order]
    seconds = 0.0
    for first in range(0, len(order), batch_size):
        batch = dataset.collater([dataset[i] for i in order[first : first + batch_size]])
        start = time.perf_counter()
        hypotheses = task.inference_step(generator, [model], batch)
        seconds += time.perf_counter() - start
        for index, best in zip(batch["id"].tolist(), hypotheses, strict=True):
            outputs[index] = task.target_dictionary.string(best[0]["tokens"]).split()
    return outputs, seconds


def score(outputs: list[list[str]], data: str, folder: str, split: str) -> tuple[list[str], float]:
    """Detokenised outputs and their cased sacreBLEU against the raw references."""
    tokenizer = spm.SentencePieceProcessor(model_file=f"{folder}/bpe.en.model")
    texts = [tokenizer.decode_pieces(pieces) for pieces in outputs]
    return texts, sacrebleu.corpus_bleu(texts, [read_lines(data, split, "en")]).score


def train(
    data: str,
    folder: str,
    flags: str,
    warm_up: int = 0,
    seconds: float = float("inf"),
    validate_at: tuple[int, ...] = (),
    target: float = float("inf"),
    save: str | None = None,
) -> dict[str, Any]:
    """Train until `--max-update`, `seconds` or the `target` BLEU, not counting `warm_up` updates."""
    report: dict[str, Any] = {"seconds": 0.0, "updates": 0, "target_tokens": 0, "curve": []}
    stock_step, resumed = Trainer.train_step, 0.0

    def train_step(trainer: Any, samples: list[Any]) -> Any:
        nonlocal resumed
        if "first_update" not in report:
            report["first_update"], resumed = time.time(), time.perf_counter()
        if trainer.get_num_updates() >= warm_up:
            report["updates"] += 1
            report["target_tokens"] += sum(sample["ntokens"] for sample in samples)
        return stock_step(trainer, samples)

    def after_update(cfg: Any, trainer: Any, task: Any, epochs: Any, *_: Any) -> tuple[list[None], bool]:
        nonlocal resumed
        update = trainer.get_num_updates()
        if update > warm_up:
            report["seconds"] += time.perf_counter() - resumed
        stop = report["seconds"] >= seconds or update >= cfg.optimization.max_update
        if update in validate_at:
            outputs, _ = translate(task, trainer.model, "valid", beam=1, batch_size=256)
            bleu = score(outputs, data, folder, "valid")[1]
            report["curve"].append((report["seconds"], bleu))
            print(f"update {update}: {report['seconds']:.1f} s, BLEU {bleu:.2f}", flush=True)
            stop |= bleu >= target
        if stop:
            # Encoder layers also hold idle copies of their weights for a post-norm inference path.
            trained = trainer.optimizer.optimizer.state
            weights = {name: p.detach() for name, p in trainer.model.named_parameters() if p in trained}
            report["parameters"] = sum(p.numel() for p in weights.values())
            report["epoch_tokens"] = int(task.dataset("train").tgt_sizes.sum())
            report["epoch_batches"] = len(epochs)
            if save:
                trainer.save_checkpoint(save, {"train_iterator": epochs.state_dict()})
                np.savez(Path(save).with_suffix(".npz"), **weights)
        resumed = time.perf_counter()
        return [None], stop

    Trainer.train_step, fairseq_train.validate_and_save = train_step, after_update
    arguments = options.parse_args_and_arch(options.get_training_parser(), [folder, *flags.split()])
    fairseq_train.main(convert_namespace_to_omegaconf(arguments))
    return report


def decode(data: str, checkpoint: str, beam: int, batch_sizes: list[int]) -> dict[str, Any]:
    """Translate the test set once for each batch size, set up as `fairseq-generate` does."""
    folder = str(Path(checkpoint).parent)
    (model,), cfg, task = checkpoint_utils.load_model_ensemble_and_task([checkpoint], {"data": folder})
    cfg.generation.beam = beam
    model.prepare_for_inference_(cfg)
    runs = {size: translate(task, model, "test", beam, size) for size in batch_sizes}
    best = min(runs, key=lambda size: runs[size][1])
    outputs = runs[best][0]
    texts, bleu = score(outputs, data, folder, "test")
    return {
        "batch_size": best,
        "speeds": [(size, len(outputs) / seconds) for size, (_, seconds) in runs.items()],
        "outputs": texts,
        "mean_pieces": sum(map(len, outputs)) / len(outputs),
        "bleu": bleu,
    }


def check_allocator() -> None:
    """Some glibc versions silently ignore a large mmap threshold, which would handicap fairseq."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = libc.sbrk.restype = ctypes.c_void_p
    block = libc.malloc(ctypes.c_size_t(512 << 20))
    in_heap = block < libc.sbrk(ctypes.c_ssize_t(0))
    libc.free(ctypes.c_void_p(block))
    if not (in_heap and block < libc.sbrk(ctypes.c_ssize_t(0)) - (256 << 20)):
        raise RuntimeError("the C library does not honour the raised mmap and trim thresholds")


if __name__ == "__main__":
    check_allocator()
    job = {"prepare": prepare, "train": train, "decode": decode}[sys.argv[1]]
    Path(sys.argv[3]).write_text(json.dumps(job(**json.loads(sys.argv[2]))))
