"""fairseq's command-line settings for each benchmark."""

from dataclasses import dataclass

# No loader processes, batch rounding, logging, validation or checkpoints on the timed path.
COMMON = (
    "--cpu --seed 1 --num-workers 0 --data-buffer-size 0 --required-batch-size-multiple 1"
    " --log-format none --log-interval 1000000 --disable-validation --no-save --no-save-optimizer-state"
    " --optimizer adam --adam-betas (0.9,0.98) --clip-norm 1.0"
    " --criterion label_smoothed_cross_entropy --label-smoothing 0.1"
)


def transformer(encoder_layers: int, decoder_layers: int, width: int, feed_forward: int, heads: int) -> str:
    """A pre-norm ReLU Transformer."""
    sides = (
        f"--{side}-layers {layers} --{side}-embed-dim {width} --{side}-ffn-embed-dim {feed_forward}"
        f" --{side}-attention-heads {heads} --{side}-normalize-before"
        for side, layers in (("encoder", encoder_layers), ("decoder", decoder_layers))
    )
    return "--arch transformer " + " ".join(sides)


@dataclass(frozen=True)
class Recipe:
    """A training run whose rate rises linearly to `rate`, then falls linearly to zero at `updates`."""

    options: str  # the model, and any overrides of COMMON
    max_tokens: int
    rate: float
    warm_up: int
    updates: int
    source_pieces: int = 8000
    target_pieces: int | None = None  # None: one joint vocabulary of `source_pieces`

    @property
    def flags(self) -> str:
        return (
            f"{COMMON} {self.options} --max-tokens {self.max_tokens} --lr {self.rate}"
            f" --lr-scheduler polynomial_decay --warmup-updates {self.warm_up}"
            f" --total-num-update {self.updates} --max-update {self.updates}"
        )


_TRANSFORMER = f"{transformer(3, 3, 256, 1024, 4)} --share-all-embeddings"
_LSTM = (
    "--arch lstm --encoder-embed-dim 256 --encoder-hidden-size 256 --encoder-bidirectional"
    " --decoder-embed-dim 256 --decoder-hidden-size 256 --decoder-out-embed-dim 256 --share-all-embeddings"
)
_CONVS2S = "--arch fconv_iwslt_de_en --share-input-output-embed"

THROUGHPUT = {
    name: Recipe(f"{model} --dropout 0.1", max_tokens=4096, rate=0.001, warm_up=100, updates=10_000)
    for name, model in (("transformer", _TRANSFORMER), ("lstm", _LSTM), ("convs2s", _CONVS2S))
}

# Just enough training for translations of sensible length.
DECODING = Recipe(f"{_TRANSFORMER} --dropout 0", max_tokens=600, rate=0.0015, warm_up=80, updates=400)

# The quickest way to validation BLEU 30 found in a search over sizes, batches, rates and schedules.
# Normalised embeddings and an untied output layer are what let it train at so high a rate.
FASTEST = Recipe(
    f"{transformer(2, 2, 64, 192, 2)} --dropout 0 --no-scale-embedding --layernorm-embedding"
    " --encoder-learned-pos --decoder-learned-pos --adam-betas (0.8,0.98) --weight-decay 0.1",
    max_tokens=1200,
    rate=0.016,
    warm_up=132,
    updates=660,
    source_pieces=4000,
    target_pieces=3000,
)
