"""`check` finds planted faults and little else, and `--out` keeps the form of a file."""

import gzip
import json
import logging
import random
import subprocess
import sys
from pathlib import Path

import pytest

import seqsmith


def translations(count):
    """Sentences of a made-up language, and their word-for-word translations into another."""
    draw = random.Random(0)
    lexicon = [
        ["".join(draw.choices(letters, k=draw.randint(3, 8))) for letters in ("aeklmns", "ioprtuv")]
        for _ in range(150)
    ]
    sentences = [draw.choices(lexicon, k=draw.randint(5, 14)) for _ in range(count)]
    return [[" ".join(word[side] for word in words) + "." for words in sentences] for side in (0, 1)]


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return name


def places(result, kind=None):
    return [(found["file"], found["line"]) for found in result["findings"] if kind in (None, found["kind"])]


def test_each_fault_of_parallel_files_is_located_and_left_out(command):
    sources, targets = translations(300)
    targets[9], targets[99] = targets[99], targets[9]
    sources[19], targets[19] = sources[3].upper(), targets[3]
    targets[29], targets[39] = sources[29], "Это совсем другой язык."
    targets[200:260] = [""] * 60  # more than training would accept
    files = save("a.src", sources), save("a.tgt", targets)
    test = save("b.src", [sources[49], "ms ms"]), save("b.tgt", ["other", "words"])
    status, output, _ = command("check", "seq2seq", *files, "--test", *test, "--json", "--out", "clean")
    result = json.loads(output)
    assert status == 0
    assert (
        {("a.src", 10), ("a.src", 100)}
        <= set(places(result, "misaligned"))
        <= {("a.src", at) for at in (10, 40, 100)}
    )
    assert places(result, "duplicate") == [("a.src", 20)]
    assert places(result, "untranslated") == [("a.tgt", 30)]
    assert places(result, "wrong-script") == [("a.tgt", 40)]
    assert places(result, "empty") == [("a.tgt", line) for line in range(201, 261)]
    assert places(result, "overlap") == [("a.src", 50), ("b.src", 1)]
    kept = [row for row in range(300) if row not in (9, 19, 29, 39, 49, 99, *range(200, 260))]
    for name, lines in zip(files, (sources, targets), strict=True):
        assert Path("clean", name).read_text("utf-8").splitlines() == [lines[row] for row in kept]
        assert Path(name).read_text("utf-8").splitlines() == lines


@pytest.mark.parametrize(("side", "where"), [(0, "1 line below"), (1, "1 line above")])
def test_the_start_of_a_shift_is_named(side, where):
    sides = translations(300)
    del sides[side][120]
    first, *others = seqsmith.check("seq2seq", [save("a", sides[0]), save("b", sides[1])])["findings"]
    assert (first["kind"], first["line"]) == ("misaligned", 121)
    assert "starts here" in first["message"] and where in first["message"]
    assert len(others) >= 175


def test_what_is_no_translation_has_no_false_findings():
    sources, others = translations(200)
    words = sorted({word for text in sources for word in text[:-1].split()})
    for pairs in (
        [(word, " ".join(word.upper())) for word in words] + [(words[0], "θ ə")],  # pronunciations
        [(word, word.replace("k", "c")) for text in sources for word in text.split()],  # running words
        [(text, text.replace("kk", "ck")) for text in sources],  # corrections
        [(" ".join(sources[at : at + 5]), others[at][:30]) for at in range(190)],  # summaries
        list(zip(sources, others[100:] + others[:100], strict=True)),  # replies
    ):
        assert seqsmith.check("seq2seq", pairs)["findings"] == []


def test_words_of_running_text_are_no_overlap():
    words = [(word, word) for text in translations(100)[0] for word in text.split()]
    assert seqsmith.check("seq2seq", words[400:], test=words[:400])["findings"] == []


def test_several_tables_are_data_sets_of_their_own():
    train, test = save("a.train", ["ab\tA B", "ba\tB A", "aa\tA A"]), save("a.dev", ["bb\tB B", "BA\tB A"])
    result = seqsmith.check("seq2seq", [train, test], out="clean")
    assert places(result) == places(result, "overlap") == [("a.train", 2), ("a.dev", 2)]
    assert Path("clean/a.train").read_text() == "ab\tA B\naa\tA A\n"
    assert Path("clean/a.dev").read_bytes() == Path(test).read_bytes()


def test_a_majority_label_stays_and_the_table_keeps_its_form():
    rows = [
        '1,"caf\xe9,\r\ngood",pos',
        "2,so so,neg",
        '3,"Caf\xe9,\r\ngood",pos',
        "4,so so,pos",
        "5,so so,pos",
        "6,bad,",
        "7,poor,neg",
    ]

    def table(numbers):
        return "\r\n".join(["id,text,label", *(rows[number - 1] for number in numbers), ""]).encode("cp1252")

    Path("a.csv").write_bytes(table(range(1, 8)))
    result = seqsmith.check("classify", "a.csv", out="b.csv.gz", encoding="cp1252")
    assert [line for _, line in places(result, "conflicting-label")] == [4, 7, 8]
    assert gzip.decompress(Path("b.csv.gz").read_bytes()) == table([1, 4, 7])


def conllu(*sentences):
    return "".join(
        f"# sent_id = {name}\n1\t{word}\t_\t{tag}\t_\t_\t0\troot\t_\t_\n\n" for name, word, tag in sentences
    )


def tmx(*words):
    sides = '<tuv xml:lang="de"><seg>{0}</seg></tuv>\n<tuv xml:lang="en"><seg>{0}s</seg></tuv>'
    units = "".join(f"<tu>\n{sides.format(word)}\n</tu>\n" for word in words)
    return f'<tmx version="1.4"><header srclang="de"/><body>\n{units}</body></tmx>\n'


def records(*words):
    return [{"source": word, "target": word.upper(), "id": 7} for word in words]


LONG = "a line that is long enough to be no stock phrase of any running text\n"
STORY = "1 Mary went to the hall.\n2 Where is Mary?\thall\t1\n"


@pytest.mark.parametrize(
    ("task", "name", "faulty", "clean"),
    [
        ("tag", "a.conllu", conllu("1aX", "2bX", "3cX", "4bY", "5aX"), conllu("1aX", "3cX")),
        ("segment", "a.txt", "甲 乙丙\n丁 戊\n甲乙 丙\n己 庚辛\n", "丁 戊\n己 庚辛\n"),
        ("lm", "a.txt", f"{LONG}Yes.\nYes.\n{LONG}the\rend", f"{LONG}Yes.\nYes.\nthe\rend"),
        ("qa", "a.txt", f"{STORY}{STORY}", f"{STORY}1 Mary went to the hall.\n"),
        ("seq2seq", "a.tmx", tmx(*"aba"), tmx(*"ab")),
        ("seq2seq", "a.jsonl", *("\n".join(map(json.dumps, records(*one))) for one in ("aab", "ab"))),
        (
            "seq2seq",
            "a.json",
            *(json.dumps({"data": records(*one)}, indent=2) + "\n" for one in ("aab", "ab")),
        ),
    ],
    ids=lambda value: value[:8],
)
def test_clean_files_keep_their_form(task, name, faulty, clean):
    Path(name).write_bytes(faulty.encode())
    seqsmith.check(task, name, out=f"clean-{name}")
    assert Path(f"clean-{name}").read_bytes().decode() == clean


def test_workbooks_and_parquet_files_are_cleaned():
    openpyxl, arrow, parquet = map(pytest.importorskip, ("openpyxl", "pyarrow", "pyarrow.parquet"))
    parquet.write_table(arrow.Table.from_pylist(records(*"aabac")), "a.parquet")
    seqsmith.check("seq2seq", "a.parquet", out="b.parquet")
    assert parquet.read_table("b.parquet").to_pylist() == records(*"abc")
    book = openpyxl.Workbook()
    for row in [records("a")[0].keys(), *(record.values() for record in records(*"aabac"))]:
        book.active.append(list(row))
    book.save("a.xlsx")
    seqsmith.check("seq2seq", "a.xlsx", out="b.xlsx")
    assert [row[0] for row in openpyxl.load_workbook("b.xlsx").active.values] == ["source", *"abc"]


@pytest.mark.parametrize(
    ("out", "cause"), [("a.tsv", "is an input"), ("b.tsv", "exists"), ("c.csv", "format")]
)
def test_out_replaces_nothing(command, out, cause):
    save("a.tsv", ["a\tb", "a\tb"]), save("b.tsv", ["mine"])
    status, _, errors = command("check", "seq2seq", "a.tsv", "--out", out)
    assert status == 2 and cause in errors
    assert Path("a.tsv").read_text() + Path("b.tsv").read_text() == "a\tb\na\tb\nmine\n"


def test_training_counts_the_quick_findings(caplog):
    with caplog.at_level(logging.INFO, "seqsmith"):
        seqsmith.train("lm", [LONG, LONG, "Yes.", "No."], ["Maybe."], arch="ngram")
    assert "1 duplicate in 4 lines" in caplog.text


def test_pytorch_is_not_imported():
    files = [save(name, lines) for name, lines in zip("ab", translations(30), strict=True)]
    code = f"import seqsmith, sys; seqsmith.check('seq2seq', {files}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
