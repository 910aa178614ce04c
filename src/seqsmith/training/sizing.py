"""Choosing a network's size and training settings for the data and the budget, and describing the choice."""

import math

from torch import nn

from seqsmith.core.settings import SettingsTree
from seqsmith.training.settings import TrainingSettings

CHARACTERS_PER_SUBWORD = 4  # for sizing a run before there are tokens to count


def rate_and_decay(
    training: TrainingSettings, width: int, steps: float, epochs: float, fine_tuning: bool
) -> tuple[float, float]:
    rate = 0.016 * (96 / width) ** 0.5 * (500 / steps) ** 0.25
    # Over the run, decay shrinks the weights by a factor that grows with the epochs: repeated data needs
    # forgetting. A model that is being fine-tuned should forget little.
    decay = 0.0 if fine_tuning else min(1.5, max(0.05, 1.1 * math.sqrt(epochs) / (steps * rate)))
    rate *= (0.3 if training.optimizer == "adamw" else 1) * (0.3 if fine_tuning else 1)
    return float(f"{rate:.2g}"), round(decay, 2)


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
