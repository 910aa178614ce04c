import shutil
import subprocess

import polib
import pytest
from translators import HOSTILE_AS_TEXT, backwards, hostile, shown, translated, upper, without_tags

from seqsmith import InputError

RULES = {
    "zh": "nplurals=1; plural=0;",
    "de": "nplurals=2; plural=(n != 1);",
    "fr": "nplurals=2; plural=(n > 1);",
    "ru": "nplurals=3; plural=(n%10==1 && n%100!=11 ? 0 : n%10>=2 && n%10<=4 && n%100/10!=1 ? 1 : 2);",
    "ar": "nplurals=6; plural=(n<3 ? n : n%100>=3 && n%100<=10 ? 3 : n%100>=11 ? 4 : 5);",
}


def header(rule=RULES["de"], charset="UTF-8"):
    fields = f'"Content-Type: text/plain; charset={charset}\\n"\n"Plural-Forms: {rule}\\n"'
    return f'msgid ""\nmsgstr ""\n{fields}\n\n'


def message(text, flag="", plural=None):
    forms = f'msgid_plural "{plural}"\nmsgstr[0] ""\nmsgstr[1] ""' if plural else 'msgstr ""'
    return f"#, {flag}-format\n" * bool(flag) + f'msgid "{text}"\n{forms}\n\n'


def test_only_empty_translations_are_filled_in_and_marked():
    kept = (
        'msgid   "done"\nmsgstr ""\n"x"\n\n'
        + '#, fuzzy\nmsgid "draft"\nmsgstr "Entwurf"\n\n#~ msgid "old"\n#~ msgstr ""\n\n'
    )
    entry = "# remark\n{}#. hint\n#: a.c:1   b.c:2\n#,{} c-format\n"
    entry += '#| msgid "was"\nmsgid ""\n"new %s"\nmsgstr "{}"\n'
    note = "# Machine translation, confidence 0.25\n"
    assert translated("po", header() + kept + entry.format("", "", ""), confidence=0.25) == (
        header() + kept + entry.format(note, " fuzzy,", "NEW %s")
    )


def test_a_file_without_a_header_gets_one_before_its_first_entry():
    start = 'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset=UTF-8\\n"\n"Language: pt_BR\\n"\n\n'
    assert translated("po", message("a"), language="pt-BR") == start + '#, fuzzy\nmsgid "a"\nmsgstr "A"\n\n'


def test_a_file_without_empty_translations_stays(public_data):
    content = (public_data / "l10n" / "sphinx.po").read_bytes()
    assert translated("po", content) == content


@pytest.mark.parametrize(
    ("language", "singular", "forms"),
    [
        ("zh", "%d file", ["%d FILES"]),
        ("de", "one file", ["ONE FILE", "%d FILES"]),
        ("fr", "one file", ["%d FILES", "%d FILES"]),
        ("ru", "%d file", ["%d FILE", "%d FILES", "%d FILES"]),
        ("ru", "one file", ["%d FILES"] * 3),
        ("ar", "one file", ["%d FILES", "ONE FILE", *["%d FILES"] * 4]),
    ],
)
def test_each_plural_form_gets_the_text_that_is_true_of_its_numbers(language, singular, forms):
    (entry,) = polib.pofile(translated("po", header(RULES[language]) + message(singular, "c", "%d files")))
    assert entry.fuzzy
    assert list(entry.msgstr_plural.values()) == forms


def test_a_plural_form_that_is_translated_stays():
    entry = message("a dog", plural="dogs").replace('[0] ""', '[0] "ein Hund"')
    assert polib.pofile(translated("po", header() + entry))[0].msgstr_plural == {0: "ein Hund", 1: "DOGS"}


def test_placeholders_are_shown_as_tags():
    entries = message("%(n)5.1f%% of <b>it</b>", "python") + message("50% off {name}") + message("a\u2028b")
    assert shown("po", header() + entries) == ["<x1/>% of <g2>it</g2>", "50% off <x1/>", "a<x1/>b"]


def test_an_output_stays_text():
    (entry,) = polib.pofile(translated("po", header() + message("\\n a\\t\\n"), hostile))
    assert entry.msgstr.split() == HOSTILE_AS_TEXT.split()
    assert (entry.msgstr[:2], entry.msgstr[-2:]) == ("\n ", "\t\n")


@pytest.mark.parametrize(
    ("entry", "output", "written"),
    [
        (message("a %s"), "%d b <x1/>", "％d b %s"),
        (message("a http://b/%20c."), "<x1/> d", "http://b/%20c d"),
        (message("a $HOME", "sh"), "<x1/>s", ""),
    ],
)
def test_a_translation_has_the_placeholders_of_its_source_and_no_others(entry, output, written):
    assert polib.pofile(translated("po", header() + entry, lambda text: output))[0].msgstr == written


def test_escapes_by_number_keep_their_meaning():
    assert 'msgstr "\\033[1mBOLD\\007 \\\\033"' in translated(
        "po", header() + message("\\033[1mbold\\a \\\\033")
    )


def test_the_declared_charset_is_read_and_changed_only_if_it_must_be():
    content = (header(charset="ISO-8859-1") + message("grün")).encode("latin-1")
    assert b'msgstr "GR\xdcN"' in translated("po", content)
    expected = header() + '#, fuzzy\nmsgid "grün"\nmsgstr "зелёный"\n\n'
    assert translated("po", content, lambda text: "зелёный") == expected.encode()


CHECKED = [
    message('\\nCopy %s to %d, 5%% <a href=\\"%s\\">done</a>\\n', "c"),
    message("%2$s before %1$-5lu", "c"),
    message("%(a)s and %(b)r", "python"),
    message("{0} and {name.first} in {{braces}}", "python-brace"),
    message("{0} isn''t {1,number}", "java"),
    message("%1 of %2", "qt"),
    message("$HOME or ${USER}", "sh"),
    message("one file", "c", "%d files"),
    message("one file in %s", "c", "%d files in %s"),
    message("one dog", "python", "%d dogs"),
    message("one cat of %(who)s", "python", "%(n)d cats of %(who)s"),
    message("one page", "python-brace", "{n} pages"),
    message("%s: %d", "c"),
]


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
@pytest.mark.parametrize("function", [upper, backwards, without_tags, hostile])
@pytest.mark.parametrize(
    "start", [*map(header, RULES.values()), header("nplurals=INTEGER; plural=EXPRESSION;", "CHARSET"), ""]
)
def test_msgfmt_accepts_the_result(function, start):
    content = translated("po", start + "".join(CHECKED), function, confidence=0.5)
    assert len(polib.pofile(content).fuzzy_entries()) == len(CHECKED)
    command = ["msgfmt", "--check", "--use-fuzzy", "--output-file=-", "-"]
    checked = subprocess.run(command, input=content.encode(), capture_output=True)
    assert checked.returncode == 0, checked.stderr.decode()


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        ('msgid "unclosed\nmsgstr ""\n', 6),
        ('msgid "a"\nmsgstr "b" c"\n', 7),
        ('msgid "a"\n\nmsgid "b"\nmsgstr ""\n', 8),
        ('msgid "cut off"\n', 6),
        ('msgid "a"\nmsgtsr ""\n', 7),
        ("<<<<<<< HEAD\n", 6),
    ],
)
def test_damage_is_refused_with_its_line(entry, line):
    with pytest.raises(InputError, match=f"file.po, line {line}: not a valid PO entry"):
        translated("po", header() + entry)


@pytest.mark.parametrize(
    "rule", ["nplurals=2; plural=n;", "nplurals=2; plural=exit();", "nplurals=9999999; plural=0;"]
)
def test_a_wrong_plural_rule_is_refused(rule):
    with pytest.raises(InputError, match="line 1: the header's Plural-Forms"):
        translated("po", header(rule) + message("a"))
