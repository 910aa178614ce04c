"""Past a limit comes a quick refusal; below it nothing takes quadratic time. Both are tried under caps."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path

import pytest
from caps import MIB, capped
from fuzzing import SAMPLES

import seqsmith
from seqsmith import InputError
from seqsmith.core import nesting
from seqsmith.data import limits
from seqsmith.data.catalogue.recipes import read_recipe
from seqsmith.data.io import line_parts, read_lines
from seqsmith.data.media import pixels
from seqsmith.statistical.ngram import arpa_reading
from seqsmith.tasks.qa.schema import MOST_QUESTIONS
from seqsmith.text.spacing import Spacing

BY_NAME = {sample.name: sample for sample in SAMPLES}
LONG = 60_000  # its square takes far longer than the cap


def streamed(path):
    return [line for part in line_parts(path, size=300) for line in part]


def nested(levels):
    return '{"a": ' * levels + "1" + "}" * levels


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (read_lines, "it unpacks to over 200 times its size"),
        (lambda path: list(line_parts(path)), "line 1: the line is longer than 268,435,456 characters"),
        (BY_NAME["glove.txt"].read, "line 1: the line is longer than 4,194,304 characters"),
    ],
    ids=["whole", "streamed", "vectors"],
)
def test_a_bomb_is_refused_before_it_fills_the_memory(read, message, tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(b"a" * MIB) * 1024)
    with capped(memory=600 * MIB), pytest.raises(InputError, match=message):
        read(tmp_path / "bomb.gz")


@pytest.mark.parametrize("packer", [gzip, bz2, lzma], ids=lambda packer: packer.__name__)
def test_only_a_file_that_is_both_large_and_oddly_compressible_is_refused(packer, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 50_000)
    for lines in (["a"] * 25_000, [str(number**3) for number in range(6000)]):
        (tmp_path / "packed").write_bytes(packer.compress("\n".join(lines).encode()))
        assert read_lines(tmp_path / "packed") == lines
    (tmp_path / "packed").write_bytes(packer.compress(b"a\n" * 50_000))
    with pytest.raises(InputError, match="unpack it first"):
        read_lines(tmp_path / "packed")


@pytest.mark.parametrize("read", [read_lines, streamed])
@pytest.mark.parametrize(("start", "limit"), [("a", 1000), ("{", 8000)])
def test_the_longest_line_is_read_and_a_longer_one_is_named(read, start, limit, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_LINE", 1000)
    lines = [start, "b" * limit, "", "c" * limit]
    (tmp_path / "text").write_bytes("\n".join(lines).encode())
    assert read(tmp_path / "text") == lines
    for ending in ("c", "c\nd\n"):
        (tmp_path / "text").write_bytes(("\n".join(lines) + ending).encode())
        with pytest.raises(InputError, match=f"line 4: the line is longer than {limit:,}"):
            read(tmp_path / "text")


@pytest.mark.parametrize("name", ["pairs.jsonl", "tags.jsonl", "chats.jsonl", "coco.json", "youcook.json"])
def test_json_nests_to_its_limit(name, tmp_path):
    def with_levels(levels):
        sample = BY_NAME[name]
        return sample.read_spoiled(sample.text.replace("{", f'{{"x": {nested(levels - 1)}, ', 1), tmp_path)

    assert with_levels(nesting.DEEPEST)
    for levels in (nesting.DEEPEST + 1, 900, LONG):
        with capped(), pytest.raises(InputError, match=r"nested too deeply.*200 levels"):
            with_levels(levels)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * LONG, "nested too deeply"),
        ("a = " + "{a = " * 201 + "1" + "}" * 201, "nested too deeply"),
        ("a." * LONG + "a = 1", "nested too deeply"),
        ("[" + "'a' . \"b\"." * 10_000 + "a]", "nested too deeply"),
        ("#" * 300_000, "settings may have 262,144"),
        ("a = " + "9" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:8],
)
def test_toml_beyond_its_limits_is_refused(text, message, tmp_path):
    (path := tmp_path / "deep.toml").write_text(text)
    for read in (read_recipe, lambda path: seqsmith.train("lm", ["a b"], config=path)):
        with capped(memory=2048 * MIB), pytest.raises(InputError, match=f"deep.toml: .*{message}"):
            read(path)


def test_a_deep_value_of_a_flag_is_refused(command, tmp_path):
    words = ["train", "lm", "--train", tmp_path, "--out", tmp_path / "model", "--set", "seed=" + "[" * 5000]
    assert command(*words)[0] == 2


def test_trees_need_no_limit_on_their_depth(tmp_path):
    tree = "(A " * 20_000 + "(N x)" + ")" * 20_000
    with capped(3):
        assert BY_NAME["trees.ptb"].read_spoiled(tree, tmp_path)["targets"] == [[tree]]


def workbook(rows):
    """With this XML in place of its only sheet's rows."""
    import openpyxl

    empty, changed = io.BytesIO(), io.BytesIO()
    openpyxl.Workbook().save(empty)
    with zipfile.ZipFile(empty) as source, zipfile.ZipFile(changed, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            content = source.read(name).replace(b"<sheetData />", b"<sheetData></sheetData>")
            content = content.replace(b"<sheetData/>", b"<sheetData></sheetData>")
            target.writestr(name, content.replace(b"<sheetData>", b"<sheetData>" + rows.encode()))
    return changed.getvalue()


def test_a_workbook_that_would_fill_the_memory_is_refused(tmp_path, monkeypatch):
    far_apart = workbook('<row r="1"><c r="XFD1"><v>1</v></c></row><row r="999999"><c><v>1</v></c></row>')
    with capped(), pytest.raises(InputError, match="16,384 columns that is almost all empty"):
        BY_NAME["pairs.csv"].read_spoiled(far_apart, tmp_path)
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 0)
    with pytest.raises(InputError, match=r"unpacks to over 200 times.*save it as CSV"):
        BY_NAME["pairs.csv"].read_spoiled(workbook(" " * 4 * MIB), tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pairs.jsonl", "".join(f'{{"k{at}": 1}}\n' for at in range(20_000)), "records the same keys"),
        (
            "babi.txt",
            "".join(f"{at} Who?\tI\n" for at in range(1, LONG)),
            "line 1001: .*over 1,000 questions",
        ),
        (
            "model.arpa",
            "\\data\\\n" + "".join(f"ngram {at}=0\n" for at in range(1, 999)),
            "order is above 255",
        ),
    ],
    ids=lambda value: value[:11],
)
def test_what_would_grow_with_the_square_of_a_file_is_refused(name, text, message, tmp_path):
    with capped(), pytest.raises(InputError, match=message):
        BY_NAME[name].read_spoiled(text, tmp_path)


def sides(pairs):
    return tuple(map(list, pairs.columns.values()))


DIGITS = f"{'1' * LONG}x"
SLOW_SHAPES = {
    "digits in a header": ("pairs.csv", f"{DIGITS},b\nc,d\n", ([DIGITS, "c"], [["b"], ["d"]])),
    "empty columns": ("pairs.csv", f"a,b{',' * (LONG // 2)}\n", (["a"], [["b"]])),
    "trailing labels": ("fasttext.txt", "text" + " __label__a" * (2 * LONG), (["text"], [["a"]])),
    "one long conversation": (
        "turns.txt",
        "a __eou__ " * LONG,
        (["a", "a | a", *["a | a | a"] * (LONG - 3)], [["a"]] * (LONG - 1)),
    ),
}
SLOW_FAULTS = {
    "digits above labels": ("labels.csv", f"{DIGITS},b\nc,d\n", "cannot tell the text and the label"),
    "spaces in a caption line": (
        "flickr.txt",
        f"a.jpg#0 A\na.jpg#1 B\n{' ' * LONG}x\n",
        "line 3: .*not like",
    ),
}


@pytest.mark.parametrize("shape", SLOW_SHAPES)
def test_shapes_that_invite_quadratic_time_are_read_without_it(shape, tmp_path):
    name, text, expected = SLOW_SHAPES[shape]
    with capped(3):
        pairs = BY_NAME[name].read_spoiled(text, tmp_path)
    assert sides(pairs) == expected


def test_digits_above_captions_are_read_without_quadratic_time(tmp_path):
    with capped(3):
        assert BY_NAME["captions.csv"].read_spoiled(f"{DIGITS},b\nc,d\n", tmp_path) == [["b"], ["d"]]


@pytest.mark.parametrize("shape", SLOW_FAULTS)
def test_faults_that_invite_quadratic_time_are_named_without_it(shape, tmp_path):
    name, text, message = SLOW_FAULTS[shape]
    with capped(3), pytest.raises(InputError, match=message):
        BY_NAME[name].read_spoiled(text, tmp_path)


def test_trailing_spaces_do_not_slow_the_word_splitter():
    with capped(3):
        assert Spacing({}).split("a" + " " * LONG) == ["a"]


def test_the_page_states_the_limits():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text(encoding="utf-8")
    for stated in (
        f"{limits.LONGEST_LINE:,} characters",
        f"{limits.FREELY_UNPACKED // MIB} MiB and {limits.MOST_EXPANSION} times",
        f"{nesting.DEEPEST} levels",
        f"{nesting.LONGEST_TOML:,} characters",
        f"{MOST_QUESTIONS:,} questions",
        f"Order {arpa_reading.HIGHEST_ORDER}",
        f"{pixels.MOST_PIXELS // 10**6} million pixels",
    ):
        assert stated in page
