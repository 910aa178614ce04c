"""Every command finds a trained model's columns by their names."""

import random

import pytest

import seqsmith

WORDS = {"hund": "dog", "katze": "cat", "sieht": "sees", "rot": "red", "haus": "house", "alt": "old"}


def save(path, header, count, backwards=False):
    rng = random.Random(count)
    sources = [rng.sample(list(WORDS), 4) for _ in range(count)]
    rows = [header, *((" ".join(words), " ".join(map(WORDS.get, words))) for words in sources)]
    path.write_text("".join("\t".join(row[:: -1 if backwards else 1]) + "\n" for row in rows))
    return path, [target for _, target in rows[1:]]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, header = tmp_path_factory.mktemp("columns"), ("German", "English")
    train, _ = save(folder / "train.tsv", header, 80)
    test, targets = save(folder / "test.tsv", header, 6, backwards=True)
    seqsmith.train("seq2seq", train, test, out=folder / "model", arch="phrase", threads=1)
    return seqsmith.load(folder / "model"), train, test, targets


def test_a_table_in_the_other_order_is_not_read_backwards(trained):
    model, train, test, targets = trained
    assert model.predict(test) == targets
    assert model.evaluate(test)["exact_match"] == 100
    _, valid = model._task.split(train, test, {})
    assert [target for (target,) in valid["targets"]] == targets


def test_its_settings_train_a_model_in_the_direction_of_a_flag(trained):
    model, train, test, _ = trained
    given = {"config": model.folder / "settings.toml", "settings": {"data.source_column": "English"}}
    reverse = seqsmith.train("seq2seq", train, test, threads=1, **given)
    assert reverse.settings["data"]["table"]["names"] == {"source": ("English",), "targets": ("German",)}


def test_a_comparison_does_not_read_a_table_backwards_for_one_model(trained):
    model, train, test, _ = trained
    reverse = seqsmith.train("seq2seq", test, train, arch="phrase", threads=1)
    with pytest.raises(
        seqsmith.InputError, match="b was trained on 'English' where the comparison reads 'German'"
    ):
        seqsmith.compare("seq2seq", test=test, models={"a": model.folder, "b": reverse})
