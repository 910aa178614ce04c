"""Budgets, stopping, resuming and fine-tuning."""

import os
import signal

import pytest
import torch
import toy

import seqsmith
from seqsmith.tasks.seq2seq.neural import Seq2SeqObjective
from seqsmith.training import budget


@pytest.fixture
def at_batch(monkeypatch):
    """`at_batch(change)` passes each loss through `change(batch number, loss)`."""
    plain_loss = Seq2SeqObjective.loss

    def install(change):
        numbers = iter(range(1, 10**6))

        def loss(objective, batch):
            value, count = plain_loss(objective, batch)
            return change(next(numbers), value), count

        monkeypatch.setattr(Seq2SeqObjective, "loss", loss)

    return install


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def test_steps_and_epochs_are_exact(tmp_path):
    toy.train(tmp_path / "steps", steps=17)
    assert toy.log(tmp_path / "steps", "end")[0]["step"] == 17
    toy.train(tmp_path / "epochs", {"training.accumulate": 2}, epochs=3)
    assert toy.log(tmp_path / "epochs", "valid")[-1]["epoch"] == 3


def test_a_time_budget_covers_earlier_work_and_anneals_within_it(tmp_path, monkeypatch, at_batch):
    now = [0.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])

    def one_second_each(number, loss):
        now[0] += 1
        return loss

    at_batch(one_second_each)
    toy.train(tmp_path, {"training.learning_rate": 0.01}, time="1m", started=-20.0)
    rates = [record["learning_rate"] for record in toy.log(tmp_path, "train")]
    assert 55 <= toy.log(tmp_path, "end")[0]["seconds"] <= 60
    assert 35 <= len(rates) <= 40
    assert max(rates) == 0.01
    assert rates[-1] < 0.001


def test_time_used_up_by_preparation_is_an_error_and_leaves_the_folder_free(tmp_path):
    with pytest.raises(seqsmith.InputError, match="all the --time"):
        toy.train(tmp_path, time=1e-6)
    assert toy.train(tmp_path, steps=1).predict("ab")


def test_with_no_budget_it_stops_when_validation_stalls(tmp_path):
    unlearnable = [(source, "C C A B") for source, _ in toy.VALID]
    toy.train(tmp_path, {"training.patience": 2, "training.validate_every": 10}, valid=unlearnable)
    (end,) = toy.log(tmp_path, "end")
    best = min(toy.log(tmp_path, "valid"), key=lambda record: (record["token_error_rate"], record["loss"]))
    assert end["best_step"] == best["step"] < end["step"] < 300
    kept = seqsmith.load(tmp_path).evaluate(unlearnable, beam=1)
    assert kept["token_error_rate"] == best["token_error_rate"]


def test_the_seed_decides_everything_and_the_callers_generator_is_untouched(tmp_path):
    state = torch.get_rng_state()
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        toy.train(tmp_path / name, {"model.dropout": 0.2}, valid=None, steps=5, seed=seed)
    assert weights(tmp_path / "a") == weights(tmp_path / "b") != weights(tmp_path / "c")
    assert torch.get_rng_state().equal(state)


def test_accumulating_equals_one_joined_batch():
    common = {"model.dropout": 0.0, "training.sort_pool": 1, "metric": "loss"}
    parts = toy.train(None, common | {"training.accumulate": 100}, epochs=2)
    whole = toy.train(None, common | {"training.batch_tokens": 10**6}, epochs=2)
    scores = [[record["log_probability"] for record in model.score(toy.VALID)] for model in (parts, whole)]
    assert scores[0] == pytest.approx(scores[1], abs=2e-3)


@pytest.mark.parametrize(
    ("number", "options"),
    [
        (signal.SIGINT, {"steps": 30}),
        (signal.SIGTERM, {"epochs": 3, "arch": "bahdanau"}),
        (signal.SIGINT, {"steps": 30, "settings": {"training.optimizer": "adamw", "training.accumulate": 2}}),
    ],
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, at_batch, number, options):
    options = options | {"settings": {"model.dropout": 0.2, **options.get("settings", {})}}
    toy.train(tmp_path / "unbroken", **options)
    for stop in (1, 13):
        at_batch(lambda batch, loss, stop=stop: (batch == stop and os.kill(os.getpid(), number)) or loss)
        with pytest.raises(KeyboardInterrupt):
            toy.train(tmp_path / "broken", **options)
        assert seqsmith.load(tmp_path / "broken").predict("ab")
    at_batch(lambda batch, loss: loss)
    toy.train(tmp_path / "broken", **options)
    assert weights(tmp_path / "broken") == weights(tmp_path / "unbroken")
    one, other = (toy.log(tmp_path / name, "valid") for name in ("broken", "unbroken"))
    assert [(record["step"], record["loss"]) for record in one] == [
        (record["step"], record["loss"]) for record in other
    ]


def test_one_non_finite_loss_is_skipped(tmp_path, at_batch, caplog):
    at_batch(lambda batch, loss: loss * torch.nan if batch == 3 else loss)
    model = toy.train(tmp_path, steps=10)
    assert [record["step"] for record in toy.log(tmp_path, "skipped")] == [3]
    assert "Step 3 was skipped" in caplog.text
    assert all(weight.isfinite().all() for weight in model.network.parameters())


def test_a_lasting_non_finite_loss_stops_with_the_last_good_model(tmp_path, at_batch):
    at_batch(lambda batch, loss: loss * torch.inf if batch > 12 else loss)
    with pytest.raises(seqsmith.TrainingError, match=r"step 22.*last good model"):
        toy.train(tmp_path, steps=100)
    assert -100 < seqsmith.load(tmp_path).score(toy.VALID)[0]["log_probability"] < 0


def test_fine_tuning_grows_the_vocabulary_and_keeps_what_was_learned(tmp_path, toy_model):
    new = [(source.replace("c", "ñ"), target.replace("C", "NY")) for source, target in toy.TRAIN]
    untouched = toy.train(tmp_path / "one", {"training.learning_rate": 1e-9}, new, init=toy_model, steps=1)
    assert untouched.evaluate(toy.VALID)["exact_match"] >= 90
    tuned = toy.train(tmp_path / "tuned", pairs=new + toy.TRAIN, valid=new[:20], init=toy_model, steps=120)
    assert tuned.predict(["añb", "acb"]) == ["A NY B", "A C B"]


@pytest.mark.parametrize("change", [{"arch": "lstm"}, {"decoder": "gru"}, {"settings": {"model.width": 64}}])
def test_fine_tuning_refuses_another_structure(tmp_path, toy_model, change):
    with pytest.raises(seqsmith.InputError, match="in the --init model"):
        toy.train(tmp_path / "tuned", init=toy_model, steps=1, **change)


@pytest.mark.parametrize("arch", ["transformer", "lstm", "gru", "bahdanau", "sutskever"])
def test_bfloat16_learns(tmp_path, arch):
    toy.train(tmp_path, {"training.precision": "bfloat16", "training.validate_every": 6}, arch=arch, steps=12)
    first, last = toy.log(tmp_path, "valid")
    assert last["loss"] < first["loss"]


@pytest.mark.parametrize("device", ["cuda", "mps"])
@pytest.mark.parametrize("arch", ["transformer", "lstm", "bahdanau"])
def test_an_accelerator_trains_and_agrees_with_the_cpu(tmp_path, device, arch):
    if not getattr(torch, device).is_available():
        pytest.skip(f"there is no {device} device")
    model = toy.train(tmp_path, arch=arch, steps=300, device=device)
    assert model.evaluate(toy.VALID)["exact_match"] >= 90
    assert model.evaluate(toy.VALID) == seqsmith.load(tmp_path, device="cpu").evaluate(toy.VALID)


def test_tensorboard_gets_the_logged_values(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    toy.train(tmp_path, {"training.tensorboard": True}, steps=4)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("valid/loss")
    assert [event.value for event in events] == pytest.approx(
        [record["loss"] for record in toy.log(tmp_path, "valid")]
    )
