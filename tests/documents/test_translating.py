import gzip
import logging
from pathlib import Path

import pytest
import toy
from translators import translator, upper

import seqsmith
from seqsmith import InputError
from seqsmith.core.notices import logger
from seqsmith.documents.translating import CHUNK_CHARACTERS, translate_files

UPPER = translator(upper)


@pytest.fixture(autouse=True)
def in_a_folder_of_documents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("docs/part").mkdir(parents=True)
    Path("docs/a.md").write_text("# one\n")
    Path("docs/part/a.md").write_text("# two\n\none\n")


def never(texts):
    pytest.fail("nothing should have been translated")


def test_several_files_keep_their_names_and_folders():
    Path("docs/b.TXT.gz").write_bytes(gzip.compress(b"three"))
    summaries = translate_files(UPPER, ["docs/a.md", Path("docs/part/a.md"), "docs/b.TXT.gz"], "out")
    assert [Path("out", name).read_text() for name in ("a.md", "part/a.md", "b.TXT")] == [
        "# ONE\n",
        "# TWO\n\nONE\n",
        "THREE",
    ]
    assert [summary["translated"] for summary in summaries] == [1, 2, 1]


@pytest.mark.parametrize(("out", "written"), [("b.md", "b.md"), ("new/", "new/a.md"), (".", "a.md")])
def test_one_file_goes_to_a_file_or_into_a_folder(out, written):
    translate_files(UPPER, "docs/a.md", out)
    assert Path(written).read_text() == "# ONE\n"


def test_an_earlier_output_is_replaced_only_on_request_and_an_input_never():
    Path("b.md").write_text("earlier")
    with pytest.raises(InputError, match="--overwrite"):
        translate_files(never, "docs/a.md", "b.md")
    with pytest.raises(InputError, match="this is an input"):
        translate_files(never, "docs/a.md", "docs", overwrite=True)
    translate_files(UPPER, "docs/a.md", "b.md", overwrite=True)
    assert Path("b.md").read_text() == "# ONE\n"


@pytest.mark.parametrize(
    ("files", "out", "options", "message"),
    [
        (["docs/a.md", "bad.po"], "out", {}, "bad.po, line 1: not a valid PO"),
        (["docs/a.md", "missing.md"], "out", {}, "missing.md: no such file"),
        (["docs/a.md", "docs/../docs/a.md"], "out", {}, "Name it once"),
        ("a.pdf", "out", {}, "a.pdf: its extension names no format"),
        ("docs/a.md", "out.docx", {}, "a translation keeps its format"),
        ("docs/a.md", "out", {"format": "pdf"}, "unknown format 'pdf'"),
        ("docs/a.md", "out", {"language": 'de"'}, "--language takes a code"),
        ([], "out", {}, "give the path of a document"),
    ],
)
def test_a_fault_stops_everything_before_any_translating(files, out, options, message):
    Path("bad.po").write_text("text")
    Path("a.pdf").write_text("text")
    with pytest.raises(InputError, match=message):
        translate_files(never, files, out, **options)
    assert not Path(out).exists()


def test_the_format_can_be_named():
    Path("README").write_text("a `b`")
    translate_files(UPPER, "README", "LIESMICH", format="markdown")
    assert Path("LIESMICH").read_text() == "A `b`"


def test_a_long_text_is_translated_in_chunks_and_each_paragraph_once():
    paragraphs = [f"Paragraph {number}." + " More words." * 20 for number in range(400)]
    Path("book.txt").write_text("\n".join(paragraphs * 2))
    chunks, shares = [], []
    translate_files(
        lambda texts: chunks.append(texts) or UPPER(texts), "book.txt", "out.txt", progress=shares.append
    )
    assert [text for chunk in chunks for text in chunk] == paragraphs
    assert max(len("".join(chunk[:-1])) for chunk in chunks) < CHUNK_CHARACTERS
    assert shares == sorted(set(shares))
    assert (len(shares), shares[-1]) == (len(chunks), 1)


def test_what_the_model_refuses_or_leaves_empty_stays_and_is_reported(caplog):
    Path("a.txt").write_text("one\ntwo\nthree\n")
    records = [{"output": "", "error": "it is too long."}, {"output": " "}, {"output": "3"}]
    (summary,) = translate_files(lambda texts: records, "a.txt", "b.txt")
    assert Path("b.txt").read_text() == "one\ntwo\n3\n"
    assert summary == {"file": "a.txt", "out": "b.txt", "translated": 1, "untranslated": 2, "refused": 1}
    assert "a.txt: 'one' is left as it is: it is too long." in caplog.text


def test_a_models_warning_quotes_the_text_that_it_numbers(caplog):
    def warning(texts):
        logger.warning("the data, item 2: the output is capped.")
        return UPPER(texts)

    with caplog.at_level(logging.INFO):
        translate_files(warning, "docs/part/a.md", "b.md")
    assert caplog.messages == ["at 'one', and perhaps later: the output is capped."]


def test_a_model_translates_on_the_command_line_and_in_python(toy_model, command):
    words = [word for word, _ in toy.TRAIN[:3]]
    page, model = "# {}\n\n- [{}](u)\n- `code`\n\n> {}\n", seqsmith.load(toy_model)
    Path("a.md").write_text(page.format(*words))
    status, output, errors = command("translate", toy_model, "a.md", "--out", "b.md", "--beam", 2)
    assert (status, output, errors) == (0, "", "Wrote b.md: translated 3 of 3 segments.\n")
    assert Path("b.md").read_text() == page.format(*model.predict(words, beam=2))
    model.translate("a.md", "c.md", beam=2)
    assert Path("c.md").read_text() == Path("b.md").read_text()
    for option, message in (("nbest", "does not apply to documents"), ("baem", "unknown option 'baem'")):
        with pytest.raises(InputError, match=message):
            model.translate("a.md", "d.md", **{option: 2})


def test_only_a_translation_model_translates():
    model = seqsmith.train("lm", train=["a b", "b c", "c a"], valid=["a b"], arch="ngram")
    with pytest.raises(InputError, match="this is a lm model"):
        model.translate("docs/a.md", "b.md")
