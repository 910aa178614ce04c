"""The few lines that tell the user what was chosen."""

from torch import nn

from seqsmith.core.settings import SettingsTree
from seqsmith.tasks.seq2seq.encoding import Encoding
from seqsmith.tasks.seq2seq.settings import Seq2SeqSettings


def _stack(stack: SettingsTree) -> str:
    direction = "bidirectional " if stack.get("bidirectional") else ""
    return f"{stack['layers']}-layer {direction}{stack.get('cell', stack['name'])}"


def describe(
    settings: Seq2SeqSettings, network: nn.Module, encoding: Encoding, train: int, valid: int
) -> list[str]:
    training, model = settings.training, settings.model
    target = f"{len(encoding.target):,} {'tree action' if encoding.writes_trees else settings.target.tokens}s"
    shared = f"{target} for both sides{', with copying' * model.copy_source}"
    source = f"{len(encoding.source):,} {settings.source.tokens}s"
    limits = [
        f"{amount:,.0f} {unit}"
        for amount, unit in (
            (training.time, "seconds"),
            (training.epochs, "epochs"),
            (training.steps, "steps"),
        )
        if amount
    ]
    budget = " or ".join(limits) or "until validation stops improving"
    parameters = sum(weight.numel() for weight in network.parameters())
    return [
        f"Data:     {train:,} pairs to train on, {valid:,} to validate by {settings.metric}",
        f"Tokens:   {shared if model.shared_vocabulary else f'{source} to {target}'}",
        f"Model:    {_stack(settings.encoder)} encoder, {_stack(settings.decoder)} decoder, "
        f"width {settings.decoder['width']}, {parameters:,} parameters",
        f"Training: {budget} on {next(network.parameters()).device}; "
        f"{training.optimizer} at {training.learning_rate:g}, dropout {settings.decoder['dropout']:g}, "
        f"{training.batch_tokens * training.accumulate:,} tokens a step",
    ]
