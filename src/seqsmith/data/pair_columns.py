"""Which columns of a table hold the sources and the targets, judged by their usual names."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from seqsmith.data.schema import INDEX_NAMES
from seqsmith.data.table import Table, as_text

SOURCE_NAMES = """source src input question query prompt instruction context text sentence original document
    article dialogue dialog utterance word grapheme spelling orthography incorrect noisy complex"""
_TARGET_NAMES = """target tgt trg output answer response reply completion reference ref translation translated
    summary highlight headline tldr pronunciation phoneme phone ipa transcription transliteration paraphrase
    correct corrected correction clean simple simplified normalized normalised label"""
# These name columns too, but may be on either side.
_OTHER_NAMES = """lemma lemmata form stem root inflected inflection feature tag pos gloss meaning
    definition term title description request code command segmentation morpheme
    romanization romanisation reading"""
_NUMBERS_OR_LANGUAGE = ("id", "no")  # such a column numbers the rows, or holds Indonesian or Norwegian
_LANGUAGES = """af afr afrikaans, am amh amharic, ar ara arabic, bg bul bulgarian, bn ben bengali,
    ca cat catalan, cs ces czech, cy cym welsh, da dan danish, de deu ger german deutsch, el ell greek,
    en eng english englisch anglais inglés, eo epo esperanto, es spa spanish español, et est estonian,
    eu eus basque, fa fas persian, fi fin finnish, fr fra fre french français, ga gle irish, gu guj gujarati,
    ha hau hausa, he heb hebrew, hi hin hindi, hr hrv croatian, hu hun hungarian, ind indonesian,
    is isl icelandic, it ita italian italiano, ja jp jpn japanese, ka kat georgian, kk kaz kazakh,
    kn kannada, ko kor korean, la lat latin, lt lit lithuanian, lv lav latvian, ml mal malayalam,
    mr marathi, ms msa malay, nb nob norwegian, ne nep nepali, nl nld dutch nederlands, pa punjabi,
    pl pol polish, pt por portuguese português, ro ron romanian, ru rus russian, sk slk slovak,
    sl slv slovenian, sq sqi albanian, sr srp serbian, sv swe swedish, sw swa swahili, ta tam tamil,
    te tel telugu, th tha thai, tl tgl tagalog, tr tur turkish, uk ukr ukrainian, ur urd urdu,
    vi vie vietnamese, xh xho xhosa, yo yor yoruba, zh zho cmn chinese, zu zul zulu"""
_LANGUAGE_OF = {name: names.split()[0] for names in _LANGUAGES.split(",") for name in names.split()}
# `source_text` means `source`, and `English sentence` means `English`.
_SHORT_WORD, _LATIN_WORD = re.compile("(?=.*[aeiou])[A-Za-z][a-z]{1,2}"), re.compile(r"[A-Za-zÀ-ɏḀ-ỿ'-]+")
_SAMPLE_ROWS = 200
_FILLER_WORDS = {"text", "texts", "sentence", "sentences", "seq", "sequence", "string"}


class _Role(Enum):
    SOURCE = auto()
    TARGET = auto()
    LANGUAGE = auto()
    INDEX = auto()
    OTHER = auto()


_ROLE_OF = {
    **{name + plural: _Role.OTHER for name in _OTHER_NAMES.split() for plural in ("", "s")},
    **{name + plural: _Role.SOURCE for name in SOURCE_NAMES.split() for plural in ("", "s")},
    **{name + plural: _Role.TARGET for name in _TARGET_NAMES.split() for plural in ("", "s")},
    **dict.fromkeys(INDEX_NAMES, _Role.INDEX),
    **dict.fromkeys(_LANGUAGE_OF.values(), _Role.LANGUAGE),
}


def is_pair_header(cells: Sequence[str]) -> bool:
    """Whether a row names the columns. Two columns lose their first row only if both its cells are names."""
    stems = {stem_of(cell) for cell in cells if cell}
    roles = [_ROLE_OF[stem] for stem in stems if stem in _ROLE_OF]
    if sum(map(bool, cells)) > 2:
        return len(roles) >= 2
    if _Role.LANGUAGE in roles and not stems.isdisjoint(_NUMBERS_OR_LANGUAGE):
        return True
    if _Role.OTHER in roles:  # `word, lemma`, but not `form, forms`
        return len(roles) == 2 and _Role.LANGUAGE not in roles and len({stem[:4] for stem in stems}) == 2
    if roles.count(_Role.LANGUAGE) == 1:  # `English, translation`, but not the word pair `it, word`
        return _Role.TARGET in roles and all(len(cell) > 3 for cell in cells if cell)
    return set(roles) == {_Role.SOURCE, _Role.TARGET} or roles.count(_Role.LANGUAGE) == 2


def is_source_header(cells: Sequence[str]) -> bool:
    """Whether a row names the columns of a table that need not have targets."""
    roles = [_ROLE_OF.get(stem_of(cell)) for cell in cells if cell]
    others = [role for role in roles if role is not _Role.INDEX]
    return others in ([_Role.SOURCE], [_Role.LANGUAGE]) or is_pair_header(cells)


def is_tree_header(cells: Sequence[str]) -> bool:
    """Whether a row names the columns of a table that holds trees."""
    named = any(stem_of(cell) in ("tree", "trees", "parse") for cell in cells)
    return (named and not any("(" in cell for cell in cells)) or is_pair_header(cells)


def is_known_name(cell: str) -> bool:
    return stem_of(cell) in _ROLE_OF


def may_be_words(table: Table) -> bool:
    """Whether a header of two language codes could be the first entry of a word list, as `it, es` is."""
    names = table.names or []
    if len(names) != 2 or not all(_SHORT_WORD.fullmatch(name) and is_known_name(name) for name in names):
        return False
    if not {"en", "id"}.isdisjoint(map(stem_of, names)) or set(names) & {"src", "ref", "ipa"}:
        return False
    sample = [[as_text(cell) or "" for cell in row] for row in table.rows[:_SAMPLE_ROWS]]
    entries = sum(all(_LATIN_WORD.fullmatch(cell) for cell in row) for row in sample)
    return entries > len(sample) / 5


def guess_pair_columns(table: Table, sources: list[int], targets: list[int]) -> tuple[list[int], list[int]]:
    """Complete the chosen source column and target columns by name, or else by position; or give none."""
    chosen = sources, targets
    free = [column for column in _content_columns(table) if column not in sources + targets]
    named_sources, named_targets = _named_columns(table, free)
    languages = _with_role(table, free, _Role.LANGUAGE)
    if len(languages + sources + targets) == 2 and languages and not (named_sources and named_targets):
        free, named_sources, named_targets = languages, [], []
    sources, targets = sources or named_sources, targets or named_targets
    rest = [column for column in free if column not in sources + targets]
    if len(rest) == (not sources) + (not targets):
        sources, targets = sources or rest[:1], targets or rest[-1:]
    # Several target columns are references only if they share a name, like `ref1` and `ref2`.
    is_clear = (len(sources) == 1 or sources == chosen[0]) and (
        len({_stem_at(table, column) for column in targets}) == 1 or targets == chosen[1]
    )
    return (sources, targets) if is_clear else ([], [])


def guess_source_column(table: Table, target: str | None) -> list[int]:
    """The source column of a table that need not have targets, or none."""
    columns = _content_columns(table)
    if table.width == 1 or len(columns) == 1:
        return columns or [0]
    if len(named := _with_role(table, columns, _Role.SOURCE)) == 1:
        return named
    return guess_pair_columns(table, [], [table.find_column(target, "--target-column")] if target else [])[0]


def _content_columns(table: Table) -> list[int]:
    """All columns but the empty ones and those that number the rows."""
    columns = list(range(table.width))
    if table.names is None and len(columns) <= 2:
        return columns
    columns = [column for column in columns if not table.is_empty(column)]
    if table.names is None:
        return columns
    return [
        column
        for column in columns
        if _role_at(table, column) is not _Role.INDEX and (table.names[column] or column > 0)
    ]


def _role_at(table: Table, column: int) -> _Role | None:
    stem = _stem_at(table, column)
    if stem in _NUMBERS_OR_LANGUAGE and table.names:
        languages = sum(_ROLE_OF.get(stem_of(name)) is _Role.LANGUAGE for name in table.names)
        cells = [str(row[column]) for row in table.rows[:_SAMPLE_ROWS]]
        # Keys may be words too, so beside two languages it takes sentences to show a third.
        texts = [cell for cell in cells if " " in cell or (languages < 2 and not re.search(r"[\d_]", cell))]
        if languages and len(texts) > len(cells) / 2:
            return _Role.LANGUAGE
    return _ROLE_OF.get(stem)


def _with_role(table: Table, columns: list[int], role: _Role) -> list[int]:
    return [column for column in columns if _role_at(table, column) is role]


def _named_columns(table: Table, columns: list[int]) -> tuple[list[int], list[int]]:
    """Candidates for the source and the target. Columns called just that win over the other names."""
    sources = [column for column in columns if _stem_at(table, column) in ("source", "src")]
    targets = [column for column in columns if _stem_at(table, column) in ("target", "tgt", "trg")]
    if sources and targets:
        return sources, targets
    return _with_role(table, columns, _Role.SOURCE), _with_role(table, columns, _Role.TARGET)


def _stem_at(table: Table, column: int) -> str:
    return stem_of(table.names[column]) if table.names else ""


def stem_of(name: str) -> str:
    """The core of a name: `source` for `Source Text`, `de` for `translation.de`, `ref` for `ref2`."""
    name = re.sub(r"^(\w+\.)+(?=\w)", "", name.strip().strip('"'))
    if regional := re.fullmatch(r"([a-z]{2,3})[-_]([A-Z]{2}|[A-Z][a-z]{3})", name):  # pt-BR, eng_Latn
        name = regional[1]
    words = re.split(r"[\s_-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    stem = " ".join([word for word in words if word not in _FILLER_WORDS] or words)
    unnumbered = re.sub(r":? ?(?<!\d)\d+$", "", stem)
    if _ROLE_OF.get(unnumbered) in (_Role.TARGET, _Role.INDEX):
        return unnumbered
    return _LANGUAGE_OF.get(stem, stem)
