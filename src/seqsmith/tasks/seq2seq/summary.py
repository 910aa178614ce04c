"""The few lines that tell the user what was chosen."""

from torch import nn

from seqsmith.generation.encoding import Encoding
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings
from seqsmith.training.sizing import describe_stack, describe_training


def describe(
    settings: Seq2SeqSettings, network: nn.Module, encoding: Encoding, train: int, valid: int
) -> list[str]:
    model = settings.model
    target = f"{len(encoding.target):,} {'tree action' if encoding.writes_trees else settings.target.tokens}s"
    shared = f"{target} for both sides{', with copying' * model.copy_source}"
    source = f"{len(encoding.source):,} {settings.source.tokens}s"
    parameters = sum(weight.numel() for weight in network.parameters())
    return [
        f"Data:     {train:,} pairs to train on, {valid:,} to validate by {settings.metric}",
        f"Tokens:   {shared if model.shared_vocabulary else f'{source} to {target}'}",
        f"Model:    {describe_stack(settings.encoder)} encoder, {describe_stack(settings.decoder)} decoder, "
        f"width {settings.decoder['width']}, {parameters:,} parameters",
        describe_training(settings.training, network, settings.decoder["dropout"]),
    ]
