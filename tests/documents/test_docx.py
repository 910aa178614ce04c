import io
import re
import zipfile

import docx
import pytest
from translators import HOSTILE_AS_TEXT, backwards, hostile, shown, translated, upper, without_tags

from seqsmith import InputError
from seqsmith.data import limits

_NAMESPACE = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.{}+xml"
BOLD = "<w:rPr><w:b/></w:rPr>"


def run(text, properties=""):
    return f'<w:r>{properties}<w:t xml:space="preserve">{text}</w:t></w:r>'


def field(instruction, result):
    begin, separate, end = (
        f'<w:r><w:fldChar w:fldCharType="{one}"/></w:r>' for one in ("begin", "separate", "end")
    )
    return f"{begin}<w:r><w:instrText>{instruction}</w:instrText></w:r>{separate}{result}{end}"


def packed(paragraph, kind="document.main", **others):
    types = f'<Types><Override PartName="/word/part.xml" ContentType="{_TYPE.format(kind)}"/></Types>'
    part = f"<w:document {_NAMESPACE}><w:p>{paragraph}</w:p></w:document>"
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in {"[Content_Types].xml": types, "word/part.xml": part, **others}.items():
            archive.writestr(name, text)
    return content.getvalue()


def rewritten(paragraph, function=upper, kind="document.main"):
    archive = zipfile.ZipFile(io.BytesIO(translated("docx", packed(paragraph, kind), function)))
    return re.search("<w:p>(.*)</w:p>", archive.read("word/part.xml").decode())[1]


def test_a_document_keeps_its_styles_tables_headers_and_other_parts():
    document = docx.Document()
    document.add_heading("a title")
    paragraph = document.add_paragraph("some ")
    paragraph.add_run("bold").bold = True
    paragraph.add_run(" words")
    document.add_table(1, 2).cell(0, 1).text = "a cell"
    document.sections[0].header.paragraphs[0].text = "a header"
    document.sections[0].footer.paragraphs[0].text = "a footer"
    document.save(original := io.BytesIO())
    content = io.BytesIO(translated("docx", original.getvalue(), backwards))

    result = docx.Document(content)
    assert (result.paragraphs[0].text, result.paragraphs[0].style.name) == ("title a", "Heading 1")
    assert [(one.text, one.bold) for one in result.paragraphs[1].runs] == [
        ("words ", None),
        ("bold", True),
        (" some", None),
    ]
    assert result.tables[0].cell(0, 1).text == "cell a"
    assert result.sections[0].header.paragraphs[0].text == "header a"
    assert result.sections[0].footer.paragraphs[0].text == "footer a"
    before, after = zipfile.ZipFile(original), zipfile.ZipFile(content)
    assert after.namelist() == before.namelist()
    changed = {name for name in before.namelist() if before.read(name) != after.read(name)}
    assert changed == {"word/document.xml", "word/header1.xml", "word/footer1.xml"}


def test_runs_that_are_split_for_no_visible_reason_are_one_text():
    language = '<w:rPr><w:rFonts w:hint="eastAsia"/><w:lang w:val="en-GB"/></w:rPr>'
    bookmark = '<w:bookmarkStart w:id="0" w:name="_GoBack"/><w:bookmarkEnd w:id="0"/>'
    paragraph = run("A d") + '<w:proofErr w:type="spellStart"/>' + run("og", language) + run(" ", BOLD)
    paragraph += f"<w:r><w:lastRenderedPageBreak/><w:t>ru</w:t></w:r>{bookmark}" + run("ns")
    assert shown("docx", packed(paragraph)) == ["A dog runs"]
    assert rewritten(paragraph) == run("A DOG RUNS") + bookmark


@pytest.mark.parametrize(
    "wrapper",
    [
        '<w:hyperlink w:anchor="a">{}</w:hyperlink>',
        '<w:ins w:id="1">{}</w:ins>',
        "<w:sdt><w:sdtPr><w:id w:val='1'/></w:sdtPr><w:sdtContent>{}</w:sdtContent></w:sdt>",
        field(' HYPERLINK "http://a.b" ', "{}"),
    ],
)
def test_links_move_with_their_words(wrapper):
    paragraph = run("see ") + wrapper.format(run("this page", BOLD))
    assert shown("docx", packed(paragraph)) == ["see <g1>this page</g1>"]
    assert rewritten(paragraph, backwards) == wrapper.format(run("page this", BOLD)) + run(" see")
    assert rewritten(paragraph, without_tags) == run("SEE ") + wrapper.format(run("THIS PAGE", BOLD))


@pytest.mark.parametrize(
    "kept",
    [
        field("DATE", run("first of May")),
        field("IF ", field("PAGE", run("one"))),
        f'<w:fldSimple w:instr="AUTHOR">{run("an author")}</w:fldSimple>',
        f'<w:r>{BOLD}<w:footnoteReference w:id="2"/></w:r>',
        '<w:del w:id="1"><w:r><w:delText>deleted</w:delText></w:r></w:del>',
        run("code", '<w:rPr><w:rStyle w:val="VerbatimChar"/></w:rPr>'),
    ],
)
def test_fields_notes_deletions_and_code_stay_whole(kept):
    assert rewritten(run("a ") + kept + run(" b"), backwards) == run("b ") + kept + run(" a")


def test_tabs_divide_an_entry_of_the_table_of_contents():
    opening = field("TOC", "").rpartition("<w:r>")[0]
    tab = "<w:r><w:tab/></w:r>"
    entry = (
        opening
        + '<w:hyperlink w:anchor="a">{}'
        + tab
        + "{}"
        + tab
        + field("PAGEREF a", run("3"))
        + "</w:hyperlink>"
    )
    assert rewritten(entry.format(run("a b"), run("c d")), backwards) == entry.format(run("b a"), run("d c"))


def test_text_boxes_and_descriptions_within_a_paragraph_are_translated():
    content = '<docPr name="Box" descr="{}"/><w:txbxContent><w:p>{}</w:p></w:txbxContent>'
    box = f"<w:r><w:drawing>{content}</w:drawing></w:r>"
    assert rewritten(run("a ") + box.format("b", run("c"))) == run("A ") + box.format("B", run("C"))
    assert rewritten(box.format("b", run("c"))) == box.format("B", run("C"))


@pytest.mark.parametrize("kind", ["footnotes", "endnotes"])
def test_notes_are_translated(kind):
    mark = "<w:r><w:footnoteRef/></w:r>"
    assert rewritten(mark + run(" a note"), kind=kind) == mark + run(" A NOTE")


def test_a_run_keeps_the_namespaces_that_it_declares():
    paragraph = '<w:r xmlns:n="urn:n"><w:rPr><n:glow/></w:rPr><w:t xml:space="preserve">{}</w:t></w:r>'
    assert rewritten(paragraph.format("a")) == paragraph.format("A")


def test_the_proofing_language_is_set_if_it_is_given():
    content = translated("docx", packed(run("a", '<w:rPr><w:lang w:val="de-DE"/></w:rPr>')), language="en")
    assert run("A", '<w:rPr><w:lang w:val="en"/></w:rPr>').encode() in zipfile.ZipFile(
        io.BytesIO(content)
    ).read("word/part.xml")


def test_an_output_stays_text():
    document = docx.Document()
    document.add_paragraph("a")
    document.save(original := io.BytesIO())
    (paragraph,) = docx.Document(io.BytesIO(translated("docx", original.getvalue(), hostile))).paragraphs
    assert paragraph.text.split() == HOSTILE_AS_TEXT.split()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (packed(run("a"))[:-30], "file.docx: this is not a readable docx"),
        (packed(run("a & b")), "file.docx, word/part.xml, line 1: not valid XML"),
        (packed(run("a"), "other"), "file.docx: this archive holds no Word document"),
    ],
    ids=["cut off", "bad part", "no document"],
)
def test_damage_is_refused_with_its_place(content, message):
    with pytest.raises(InputError, match=message):
        translated("docx", content)


def test_an_archive_that_unpacks_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "FREELY_UNPACKED", 1000)
    with pytest.raises(InputError, match="unpacks to over 200 times its size"):
        translated("docx", packed(run("a"), padding=" " * 1_000_000))


def test_a_document_of_too_many_elements_is_refused():
    with pytest.raises(InputError, match="over 5,000,000 XML elements"):
        translated("docx", packed("<a/>" * 5_000_001))
