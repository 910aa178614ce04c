import gzip
import logging

import pytest
from readers import read_inputs, read_pairs

from seqsmith import InputError
from seqsmith.data.options import ReadOptions


def memory(*units, source="de-DE", encoding="UTF-8"):
    def unit(texts):
        variants = (
            f'<tuv xml:lang="{code}"><note>n</note><seg>{text}</seg></tuv>' for code, text in texts.items()
        )
        return f"<tu>{''.join(variants)}</tu>\n"

    return (
        f'<?xml version="1.0" encoding="{encoding}"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
        f'<tmx version="1.4"><header srclang="{source}"/><body>\n{"".join(map(unit, units))}</body></tmx>'
    )


TWO = ({"id": "keju", "de-DE": "Käse"}, {"DE-de": "Hund", "id": "anjing"})
THREE = ({"de-DE": "Käse", "en": "cheese", "wo": "formaas"}, {"de-DE": "Hund", "en": "dog"})


@pytest.fixture
def save(tmp_path):
    def write(content, name="a.tmx"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def test_the_header_names_the_source_however_the_file_is_saved(save):
    for path in (
        save(memory(*TWO)),
        save(gzip.compress(memory(*TWO).encode()), "b.TMX.gz"),
        save(memory(*TWO, encoding="UTF-16").encode("utf-16"), "c.tmx"),
        save(memory(*TWO, encoding="ISO-8859-1").encode("latin-1"), "d.xml"),
    ):
        pairs = read_pairs(path)
        assert pairs.columns == {"source": ["Käse", "Hund"], "targets": [["keju"], ["anjing"]]}
        assert pairs.lines == [4, 5]


def test_either_flag_turns_the_direction_round(save):
    for options in (ReadOptions(source_column="id"), ReadOptions(target_column="de")):
        assert read_pairs(save(memory(*TWO)), options)["source"] == ["keju", "anjing"]
    assert read_inputs(save(memory(*TWO)), trained=ReadOptions(source_column="id"))["source"] == [
        "keju",
        "anjing",
    ]


def test_three_languages_need_a_choice_and_units_without_it_are_counted(save, caplog):
    caplog.set_level(logging.INFO)
    with pytest.raises(InputError, match=r"\(de-DE, en, wo\).*--target-column"):
        read_pairs(save(memory(*THREE)))
    with pytest.raises(InputError, match="--target-column 'fr' matches none"):
        read_pairs(save(memory(*THREE)), ReadOptions(target_column="fr"))
    assert read_pairs(save(memory(*THREE)), ReadOptions(target_column="wo"))["targets"] == [["formaas"]]
    assert "lack one of the two languages (line 5)" in caplog.text


def test_inline_codes_keep_their_text(save):
    marked = 'a <bpt i="1">&lt;b&gt;</bpt>b &amp; <hi>c</hi><ept i="1">&lt;/b&gt;</ept>'
    assert read_pairs(save(memory({"de-DE": marked, "en": "x"})))["source"] == ["a <b>b & c</b>"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (memory(*TWO).replace("Hund", "a & b"), "line 5: not valid XML"),
        (memory(*TWO)[:-30], "not valid XML"),
        (memory(), "no examples"),
        (memory({"de-DE": "a"}), "cannot tell the source and the target"),
        (memory(*TWO).replace(' xml:lang="id"', ""), "line 4: this <tuv> has no xml:lang"),
        (memory(*TWO).replace('SYSTEM "tmx14.dtd"', '[<!ENTITY a "b">]'), "line 2: it declares XML entities"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_broken_memory_is_refused(content, message, save):
    with pytest.raises(InputError, match=message):
        read_pairs(save(content))


def test_mozillas_wolof_memory(public_data):
    pairs = read_pairs(public_data / "l10n" / "wo_pontoon.tmx.gz")
    assert (len(pairs), len(set(pairs["source"]))) == (13_949, 6470)
