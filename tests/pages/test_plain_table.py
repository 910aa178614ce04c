"""Text tables are aligned, and show every cell as it is."""

from seqsmith.pages.plain_table import aligned


def test_columns_line_up_around_wide_and_combining_characters():
    rows = [["label", "n", "note"], ["日本語", "1,200", "a"], ["e\u0301", "3", ""]]
    assert aligned(rows, text_columns={0, 2}) == [
        "label       n  note",
        "日本語  1,200  a",
        "e\u0301           3",
    ]


def test_cells_are_not_interpreted_wrapped_or_coloured(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    cells = ["[bold]a[/bold] [/x]", ":smile:", "word " * 100 + "end"]
    assert aligned([cells], text_columns={0, 1, 2}) == ["  ".join(cells)]
    assert aligned([["\x1b[31m\n", "1"]], text_columns={0}) == ["\\x1b[31m\\n  1"]
