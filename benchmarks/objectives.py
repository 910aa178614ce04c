"""What the trainer would be given, for benchmarks that take its steps themselves."""

from typing import Any
from unittest.mock import patch

import seqsmith
from seqsmith.training.objective import Objective
from seqsmith.training.settings import TrainingSettings


class _Prepared(Exception):
    pass


def prepared(*arguments: Any, **options: Any) -> tuple[Objective, TrainingSettings]:
    """Call `seqsmith.train` on the CPU, and stop it just before its first step."""
    with patch("seqsmith.tasks.neural.Trainer", side_effect=_Prepared) as trainer:
        try:
            seqsmith.train(*arguments, **options, device="cpu")
        except _Prepared:
            return trainer.call_args.args[:2]
    raise ValueError("no network was to be trained")
