"""The rules by which every task sizes its network and its training, and the lines that describe the choice.

Each task has its own constants. A stack is asked for the hints that its settings declare, never for its name.
"""

import math

from torch import nn

from seqsmith.architectures.assembly import (
    Side,
    applicable,
    complete_stack,
    fitting_heads,
    stack_settings_class,
)
from seqsmith.blocks.stack import StackSettings
from seqsmith.core.settings import SettingsTree
from seqsmith.training.settings import TrainingSettings

CHARACTERS_PER_SUBWORD = 4  # for sizing a run before there are tokens to count


def hints(side: Side, stack: SettingsTree) -> type[StackSettings]:
    """The sizing hints of the stack that these settings name."""
    return stack_settings_class(side, stack["name"])


def width_for_heads(width: int, *stacks: SettingsTree) -> int:
    """The width, rounded up so that any heads that the stacks are given have an even width."""
    counts = [count for stack in stacks if isinstance(count := stack.get("heads"), int) and count > 0]
    multiple = 2 * math.lcm(*counts) if counts else 1
    return math.ceil(width / multiple) * multiple


def spare_capacity(weights: float, tokens: float) -> float:
    """From 0 to 1: how able a network is to memorise its data. It scales the dropout rate."""
    return min(1.0, math.sqrt(weights / tokens / 4))


def stack_width(side: Side, stack: SettingsTree, model_width: int) -> int:
    """The width that a stack was given, or else the model's."""
    return StackSettings.parse({"width": stack.get("width", model_width)}, side).width


def size_stack(side: Side, stack: SettingsTree, width: int, layers: int, **suggested: object) -> SettingsTree:
    """A stack's complete settings: those given, then those of the suggestions that it has.

    `layers` is the number that a Transformer would get.
    """
    usual = {
        "width": width,
        "layers": hints(side, stack).layers_for(layers),
        "heads": fitting_heads(width, 32 if width <= 256 else 64),
        "feed_forward": 3 * width,
    }
    return complete_stack(side, applicable(side, stack["name"], usual | suggested) | stack)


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
