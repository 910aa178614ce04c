"""Defaults follow the data and the budget."""

import itertools

import pytest
import torch

from seqsmith.core.settings import merge
from seqsmith.tasks.seq2seq import sizing
from seqsmith.training.plan import Corpus

SMALL, MEDIUM, LARGE = Corpus(800, 7000, 40), Corpus(30_000, 450_000, 4000), Corpus(5_000_000, 130e6, 16_000)


def chosen(corpus, device="cpu", **request):
    request = sizing.expand(merge({key.replace("__", "."): value for key, value in request.items()}), None)
    return sizing.sized(request, corpus, torch.device(device), fine_tuning=False)


def test_more_time_buys_a_larger_model_and_batch_until_the_data_is_used_up():
    runs = [chosen(MEDIUM, training__time=time) for time in ("30s", "20m", "10h", "100h")]
    widths = [run.model.width for run in runs]
    assert widths[0] < widths[1] < widths[2] == widths[3]
    assert runs[0].training.batch_tokens < runs[1].training.batch_tokens < runs[2].training.batch_tokens
    assert runs[0].training.learning_rate > runs[2].training.learning_rate


def test_only_repeated_data_is_regularised():
    small, large = (chosen(corpus, training__time="5m") for corpus in (SMALL, LARGE))
    assert small.decoder["dropout"] > large.decoder["dropout"] == 0
    assert small.training.weight_decay > 5 * large.training.weight_decay
    assert (small.training.epochs, large.training.epochs) == (400, None)


def test_an_accelerator_gets_a_larger_model():
    assert (
        chosen(LARGE, "cuda", training__time="2h").model.width
        > chosen(LARGE, training__time="2h").model.width
    )


def test_a_loop_that_cudnn_cannot_run_is_sized_for_its_launches():
    def width(**request):
        return chosen(MEDIUM, "cuda", training__time="1m", **request).model.width

    assert width(arch="lstm") < width(arch="lstm", decoder__wiring="luong") == width(arch="transformer")


def test_many_epochs_buy_no_larger_model_than_a_day():
    assert chosen(LARGE, training__epochs=10).model.width == chosen(LARGE, training__time="1d").model.width


def test_what_is_given_is_kept_and_the_rest_fits_it():
    settings = chosen(
        MEDIUM, model__width=200, decoder__layers=5, training__batch_tokens=77, training__epochs=2
    )
    assert (settings.encoder["width"], settings.encoder["heads"], settings.decoder["layers"]) == (200, 5, 5)
    assert (settings.training.batch_tokens, settings.training.patience) == (77, None)
    assert chosen(SMALL, encoder__heads=7).encoder["width"] == 70


def test_sutskever_is_deep_and_hands_its_state_over_whole():
    settings = chosen(MEDIUM, arch="sutskever", training__time="20m")
    assert settings.encoder["layers"] == settings.decoder["layers"] >= 2


@pytest.mark.parametrize(
    ("corpus", "budget", "device"),
    list(
        itertools.product(
            [Corpus(1, 2, 5), SMALL, Corpus(50, 50_000, 300), LARGE],
            [
                {},
                {"training__time": 0.1},
                {"training__time": "30d"},
                {"training__steps": 1},
                {"training__epochs": 900},
            ],
            ["cpu", "cuda"],
        )
    ),
)
def test_extremes_give_usable_settings(corpus, budget, device):
    settings = chosen(corpus, device, **budget)
    assert 200 <= settings.training.batch_tokens <= 16_000
    assert 1e-4 < settings.training.learning_rate < 0.03
    assert settings.training.has_budget or settings.training.patience
