import pytest

from seqsmith import InputError
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import PAIRS, first_targets
from seqsmith.data.reader import read

PO = r"""# A catalogue
msgid ""
msgstr "Plural-Forms: nplurals=3; plural=(n==1 ? 0 : n==2 ? 1 : 2);\n"

msgctxt "menu"
msgid "Open "
"\"%s\"\n"
msgstr "Öffne \"%s\"\n"

#, fuzzy
msgid "draft"
msgstr "Entwurf"

msgid "empty"
msgstr ""

msgid "a dog"
msgid_plural "dogs"
msgstr[0] "ein Hund"
msgstr[1] "beide Hunde"
msgstr[2] "Hunde"

#~ msgid "old"
#~ msgstr "alt"
"""
XLIFF_1 = """<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2"><file><body>
<trans-unit id="1"><source><x id="a"/> has <g id="b">a</g> <x id="c"/> <ph id="d">&lt;br></ph></source>
  <target><x id="c"/> <g id="b">hat</g> <x id="a"/> <ph id="d">&lt;br></ph></target>
  <alt-trans><source>other</source><target>anders</target></alt-trans></trans-unit>
<trans-unit id="2"><source>a</source><target state="needs-review-translation">b</target></trans-unit>
<trans-unit id="3"><source>empty</source></trans-unit>
<trans-unit id="4" translate="no"><source>id</source><target>id</target></trans-unit>
</body></file></xliff>"""
XLIFF_2 = """<x:xliff version="2.0" xmlns:x="urn:oasis:names:tc:xliff:document:2.0"><x:file><x:unit>
<x:segment><x:source>a <x:pc id="1">dog</x:pc></x:source>
<x:target>ein <x:pc id="1">Hund</x:pc></x:target></x:segment>
<x:segment state="translated" subState="seqsmith:needs-review">
<x:source>a</x:source><x:target>b</x:target></x:segment>
</x:unit></x:file></x:xliff>"""


def pairs(path, **options):
    data = read(path, PAIRS, ReadOptions(**options))
    return list(zip(data.lines, data["source"], first_targets(data), strict=True))


@pytest.mark.parametrize("has_extension", [True, False])
@pytest.mark.parametrize(
    ("suffix", "text", "expected"),
    [
        (".po", PO, [(5, 'Open "%s"', 'Öffne "%s"'), (17, "a dog", "ein Hund"), (17, "dogs", "Hunde")]),
        (".xlf", XLIFF_1, [(2, "<x1/> has a <x2/> <br>", "<x2/> hat <x1/> <br>")]),
        (".xliff", XLIFF_2, [(2, "a dog", "ein Hund")]),
    ],
    ids=["po", "xliff 1.2", "xliff 2"],
)
def test_finished_translations_are_pairs(tmp_path, suffix, text, expected, has_extension):
    (path := tmp_path / f"data{suffix * has_extension}").write_text(text, encoding="utf-8", newline="\r\n")
    assert pairs(path) == expected


def test_the_direction_can_be_turned(tmp_path):
    (path := tmp_path / "data.xliff").write_text(XLIFF_2)
    assert pairs(path, source_column="target", target_column="source") == [(2, "ein Hund", "a dog")]


def test_a_template_has_no_examples(tmp_path):
    (path := tmp_path / "data.pot").write_text('msgid "a"\nmsgstr ""\n')
    with pytest.raises(InputError, match="there are no examples"):
        pairs(path)


@pytest.mark.parametrize(("name", "count"), [("sphinx.po", 869), ("focus-ios.xliff", 258)])
def test_real_files_give_a_pair_for_each_message(public_data, name, count):
    assert len(pairs(public_data / "l10n" / name)) == count
