"""Parts of the few lines that tell the user what was chosen."""

from torch import nn

from seqsmith.core.settings import SettingsTree
from seqsmith.training.settings import TrainingSettings


def describe_stack(stack: SettingsTree) -> str:
    direction = "bidirectional " if stack.get("bidirectional") else ""
    return f"{stack['layers']}-layer {direction}{stack.get('cell', stack['name'])}"


def describe_decoder(decoder: SettingsTree, network: nn.Module) -> str:
    parameters = sum(weight.numel() for weight in network.parameters())
    return f"Model:    {describe_stack(decoder)} decoder, width {decoder['width']}, {parameters:,} parameters"


def describe_training(
    training: TrainingSettings, network: nn.Module, dropout: float, unit: str = "tokens"
) -> str:
    amounts = {"seconds": training.time, "epochs": training.epochs, "steps": training.steps}
    limits = [f"{amount:,.0f} {name}" for name, amount in amounts.items() if amount]
    return (
        f"Training: {' or '.join(limits) or 'until validation stops improving'} "
        f"on {next(network.parameters()).device}; {training.optimizer} at {training.learning_rate:g}, "
        f"dropout {dropout:g}, {training.batch_tokens * training.accumulate:,} {unit} a step"
    )
