import json
import logging

import pandas as pd
import pytest
from readers import read_pairs

from seqsmith.core.errors import InputError
from seqsmith.data.detokenize import detokenize
from seqsmith.data.options import ReadOptions

CHAT = ReadOptions(format="conversations")
TURNS = [["Hi there", "Come at 10:30", "Why?"], ["Tea?", "Yes"]]
EXPECTED = ["Hi there", "Hi there | Come at 10:30", "Tea?"], [["Come at 10:30"], ["Why?"], ["Yes"]]
NAMED = ["Ann: Hi\r\nAnn:there\r\nBo Li: Come\r\nat 10:30\r\nAnn: Why?", "Bo: Tea?\nAnn:  Yes"]
MARKED = "".join(" __eou__ ".join(turns) + " __eou__\n" for turns in TURNS)


def objects(column, speaker, text):
    records = (
        [{speaker: "system", text: "Be brief"}]
        + [{speaker: str(n % 2), text: t} for n, t in enumerate(turns)]
        for turns in TURNS
    )
    return "\n".join(json.dumps({"id": 1, column: record}) for record in records)


@pytest.fixture
def save(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("marked.txt", MARKED),
        ("blocks.txt", "\n \n\n".join(map("\n".join, TURNS))),
        ("named.txt", "\n\n".join(NAMED)),
        ("named.json", json.dumps([{"summary": "s", "dialogue": text} for text in NAMED])),
        ("named.csv", "id;Dialogue\n" + "".join(f'1;"{text}"\n' for text in NAMED)),
        ("mac.csv", "id,chat\r" + "".join(f'1,"{text}"\r' for text in NAMED)),
        ("lists.json", json.dumps(TURNS)),
        ("lists.txt", "\n".join(map(json.dumps, TURNS))),
        ("lists.tsv", "id\tturns\n" + "".join(f"1\t{json.dumps(turns)}\n" for turns in TURNS)),
        ("roles.jsonl", objects("messages", "role", "content")),
        ("from.jsonl", objects("conversations", "from", "value")),
        ("speakers.jsonl", objects("turns", "Speaker", "Text")),
    ],
    ids=lambda value: value[:14],
)
def test_every_form_gives_the_same_pairs(save, name, text):
    pairs = read_pairs(save(name, text), CHAT)
    assert (pairs["source"], pairs["targets"]) == EXPECTED
    assert pairs.info["format"] == "conversations"


@pytest.mark.parametrize(
    "data", [TURNS, NAMED, {"dialog": TURNS}, pd.DataFrame({"a": [1, 2], "chat": TURNS})]
)
def test_conversations_in_memory(data):
    pairs = read_pairs(data, CHAT)
    assert (pairs["source"], pairs["targets"], pairs.lines) == (*EXPECTED, [1, 1, 2])


def test_turn_marks_are_detected_only_outside_tables(save):
    assert read_pairs(save("a.txt", MARKED))["source"] == EXPECTED[0]
    assert read_pairs(save("a.txt", "a __eou__ b __eou__\tc __eou__"))["source"] == ["a __eou__ b __eou__"]
    assert read_pairs(save("a.txt", "context,reply\na __eou__,b __eou__")).info["format"] == "pairs"


@pytest.mark.parametrize(("history", "source"), [(None, "b | c | d"), (0, "d"), (9, "a | b | c | d")])
def test_history(history, source):
    settings = ReadOptions(format="conversations", history=history)
    assert read_pairs([list("abcde")], settings)["source"][-1] == source


def test_what_is_left_out_is_reported(caplog):
    caplog.set_level(logging.INFO, "seqsmith")
    data = [[], ["a", " ", "b"], [{"role": "system", "content": "x"}, {"role": "user", "content": "y"}]]
    with pytest.raises(InputError, match="items 1, 3: there is no reply, so 2 of 3"):
        read_pairs(data, CHAT)
    assert read_pairs(data + [["a", "b"]] * 19, CHAT)["targets"] == [["b"]] * 20
    for notice in ("system messages (item 3)", "empty messages (item 2)", "one turn (items 1, 3)"):
        assert notice in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"chat": ["a", "b"]}\n{"chat": [{"says": "a"}]}', "line 2: .* is no turn"),
        ('{"chat": ["a", "b"]}\n{"other": 1}', "line 2: 'chat' is missing"),
        ('{"a": "x", "b": "y"}', "Choose with --source-column"),
        ('{"id": 1, "speaker": "A", "text": "x"}', "no conversation has two turns"),
    ],
)
def test_errors(save, text, message):
    with pytest.raises(InputError, match=message):
        read_pairs(save("a.jsonl", text), CHAT)


@pytest.mark.parametrize(
    ("spaced", "joined"),
    [
        ("I ’ Ve got $ 5 , and I ’ ll go ... ok ?", "I've got $5, and I'll go... ok?"),
        ('He did n\'t say " no . " ( 5 % )', 'He didn\'t say "no." (5%)'),
        ("the dogs' tails :) cost .5 | ?", "the dogs' tails :) cost .5 | ?"),
    ],
)
def test_detokenize(spaced, joined):
    assert detokenize(spaced) == joined
    assert read_pairs([(spaced, spaced)], ReadOptions(detokenize=True))["targets"] == [[joined]]


def test_dailydialog(public_data):
    path = public_data / "dailydialog" / "dialogues_test.txt.gz"
    pairs = read_pairs(path)
    assert (len(pairs), pairs["source"][0]) == (7740 - 1000, "Hey man , you wanna buy some weed ?")
    assert read_pairs(path, ReadOptions(detokenize=True))["targets"][8] == ["Sounds good! Let's see, I want."]


def test_samsum(public_data, caplog):
    pairs = read_pairs(public_data / "samsum" / "train.json.gz", CHAT)
    assert pairs["source"][1] == "I baked cookies. Do you want some? | Sure!"
    assert len(set(pairs.lines)) > 14_700
    assert "are empty or have one turn" in caplog.text
