"""The `lm` task on sequences of binary frames."""

import json
import math

import numpy as np
import pytest
import scipy.io

import seqsmith
from seqsmith.data.formats.frames import FRAMES, split_frames
from seqsmith.data.reader import read


def scales(count, seed=0):
    """Channels 0 to 4 come on in turn, and channel 5 is a coin."""
    random = np.random.default_rng(seed)
    lengths = random.integers(8, 14, count)
    return [np.c_[np.eye(5)[np.arange(length) % 5], random.integers(0, 2, length)] for length in lengths]


def cells(sequences):
    array = np.empty((1, len(sequences)), object)
    for index, frames in enumerate(sequences):
        array[0, index] = frames
    return array


@pytest.fixture(scope="module")
def music(tmp_path_factory):
    path = tmp_path_factory.mktemp("music") / "music.mat"
    parts = {"traindata": scales(200), "validdata": scales(20, 1), "testdata": scales(30, 2)}
    scipy.io.savemat(path, {name: cells(sequences) for name, sequences in parts.items()})
    return path


@pytest.fixture(scope="module")
def model(music):
    return seqsmith.train(
        "lm", music, arch="tcn", steps=100, out=music.with_name("model"), settings={"model.width": 16}
    )


def test_the_loss_is_the_coins_entropy_on_the_files_test_part(model, music, command):
    scores = json.loads(command("evaluate", model.folder, music, "--json")[1])
    assert scores == seqsmith.load(model.folder).evaluate(scales(30, 2))
    assert scores["nll"] == pytest.approx(math.log(2), abs=0.05)
    assert (
        json.loads(command("evaluate", model.folder, music, "--part", "valid", "--json")[1])["examples"] == 20
    )
    assert sum(record["log_probability"] for record in model.score(music)) == pytest.approx(
        -scores["nll"] * scores["tokens"]
    )


def test_frames_are_continued_and_drawn(model):
    (following,) = model.predict([scales(1)[0][:3]], max_length=3)
    assert [frame[0] for frame in following] == [3, 4, 0]
    written = model.generate("0 | 1 5", max_length=100, seed=0, temperature=0.6).splitlines()
    assert [line[0] for line in written[:7]] == list("0123401")
    assert 30 < sum(line.endswith("5") for line in written) < 70
    with pytest.raises(seqsmith.InputError, match="channels from 0 to 5"):
        model.generate("6")


def test_npz_files_hold_matrices_or_a_stack_of_them(tmp_path):
    first, second = (frames[:8] for frames in scales(2))
    np.savez(tmp_path / "each.npz", first, second)
    np.savez_compressed(tmp_path / "stack.npz", rolls=np.stack([first, second]).astype(bool))
    forms = [read(data, FRAMES)["frames"] for data in (*tmp_path.iterdir(), [first, second])]
    assert len(forms) >= 3 and all(np.array_equal(frames, [first, second]) for frames in forms)


@pytest.mark.parametrize("names", [("train", "val", "test"), ("X_train", "X_dev", "X_test")])
def test_parts_are_known_by_their_usual_names(names, tmp_path):
    np.savez(tmp_path / "all.npz", **{name: np.ones((at, 2)) for at, name in enumerate(names, 1)})
    parts = [*split_frames(tmp_path / "all.npz", None, None, None, 1), read(tmp_path / "all.npz", FRAMES)]
    assert [[len(frames) for frames in part["frames"]] for part in parts] == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.array([[0, 1], [2, 0]])}, "a: frame 2 holds 2"),
        ({"a": np.array([[np.nan]])}, "frame 1 holds nan"),
        ({"a": np.eye(3), "b": np.eye(2)}, "b: its frames have 2 values, not 3"),
        ({"a": np.ones(4)}, "not a matrix"),
        ({"a": cells(scales(2))}, "pickled objects"),
        ({"valid": np.eye(2), "test": np.eye(2)}, "no array's name starts with 'train'"),
        (None, "cut off or damaged"),
    ],
)
def test_bad_frames_are_named(arrays, message, tmp_path):
    path = tmp_path / "bad.npz"
    np.savez(path, **arrays or {"a": np.eye(50)})
    if arrays is None:
        path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(seqsmith.InputError, match=message):
        seqsmith.train("lm", path, steps=1)


def test_frames_of_another_size_are_refused(model):
    with pytest.raises(seqsmith.InputError, match="4 values, not 6"):
        model.evaluate([np.eye(4)])
    with pytest.raises(seqsmith.InputError, match="4 values, and the --init model's 6"):
        seqsmith.train("lm", [np.eye(4), 1 - np.eye(4)], init=model.folder, steps=1)
