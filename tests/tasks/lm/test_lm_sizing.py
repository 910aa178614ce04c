"""How large a language model is for its data and budget."""

import pytest
import torch

from seqsmith.tasks.lm import sizing
from seqsmith.tasks.lm.settings import SequenceSettings


@pytest.mark.parametrize(
    ("budget", "width"),
    [({"time": 100}, 96), ({"time": 480}, 128), ({"time": 900}, 192), ({"epochs": 3}, 192)],
)
def test_a_model_under_a_time_limit_is_small_enough_to_read_much(budget, width, monkeypatch):
    monkeypatch.setattr(sizing, "nominal_flops", lambda device: 50e9)
    request, amount = (
        sizing.expand({"training": budget}, None),
        sizing.Amount(930_000, 10_000, 50, stream=True),
    )
    settings = sizing.complete(SequenceSettings, request, amount, torch.device("cpu"), tuning=False)
    assert settings.model.width == width
