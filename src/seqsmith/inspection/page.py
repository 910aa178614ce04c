"""The page of an inspection."""

from seqsmith.pages.document import Html, escape, figure_html, page, table
from seqsmith.pages.figures import draw
from seqsmith.pages.views import Choices, Findings, Matrix, Table, Timeline, View, Views

_CSS = """
.said { display: grid; grid-template-columns: auto 1fr; gap: 6px 18px; margin: 0; align-items: baseline; }
.said dt { color: var(--muted); font-size: 0.85rem; }
.said dd { margin: 0; font-size: 1.1rem; white-space: pre-wrap; min-width: 0; }
.cards { display: flex; flex-wrap: wrap; gap: 0 18px; }
.cards > section { flex: 1 1 440px; margin: 0 0 18px; }
.cards > section.wide { flex-basis: 100%; }
.cards h2, .cards h2 + p { margin-bottom: 0.3em; }
.note { color: var(--muted); font-size: 0.9rem; margin-top: 0; }
.tokens { display: flex; flex-wrap: wrap; gap: 8px 4px; margin: 14px 0 8px; }
.token {
  padding: 3px 8px; border-radius: 6px; text-align: center; line-height: 1.35;
  background: color-mix(in srgb, #f6b25e var(--doubt), var(--tint));
}
.token > * { display: block; }
.token b { font-size: 0.78rem; color: var(--accent); }
.token small { font-size: 0.7rem; color: var(--ink); opacity: 0.7; }
.other { white-space: nowrap; margin-right: 1em; }
"""


def inspection_page(name: str, about_model: Views, findings: Findings | None) -> str:
    body = f"<h1>Inside <bdi>{escape(name)}</bdi></h1>"
    if findings is not None:
        output = findings.output if findings.shown_output is None else findings.shown_output
        body += (
            f'<section><dl class="said"><dt>Input</dt><dd dir="auto">{escape(findings.input)}</dd>'
            f'<dt>Output</dt><dd dir="auto">{escape(output)}</dd></dl></section>'
            f"{_cards(findings.views)}<h2>The model</h2>"
        )
    return page(f"Inside {name}", body + _cards(about_model), _CSS)


def _cards(views: Views) -> str:
    cards = []
    for name, view in views.items():
        said = view.note + " This is the mean of all layers and heads." * _has_panels(view)
        note = f'<p class="note">{escape(said)}</p>' if said else ""
        width = ' class="wide"' if _is_wide(view) else ""
        cards.append(
            f'<section id="{name}"{width}><h2>{escape(view.title)}</h2>{note}{_content(view)}</section>'
        )
    return '<div class="cards">{}</div>'.format("\n".join(cards))


def _has_panels(view: View) -> bool:
    return isinstance(view, Matrix) and view.weights.shape[:2] != (1, 1)


def _is_wide(view: View) -> bool:
    if isinstance(view, Matrix):
        return len(view.columns) > 16 or _has_panels(view)
    return view.kind in ("choices", "picture", "timeline")


def _content(view: View) -> str:
    if isinstance(view, Table):
        return table(view.header or ["", ""], ([_cell(value) for value in row] for row in view.rows))
    if isinstance(view, Choices):
        return _choices(view)
    if isinstance(view, Matrix) and _has_panels(view):
        mean = figure_html(draw(view.averaged()), f"{view.title}, the mean of all layers and heads")
        each = figure_html(draw(view), f"{view.title}, by layer and head")
        return f"{mean}<details><summary>Show each layer and head</summary>{each}</details>"
    drawing = figure_html(draw(view), view.title)
    if isinstance(view, Timeline):
        events = zip(view.starts, view.ends, view.sentences, view.confidences, strict=True)
        rows = ([f"{start:.1f}", f"{end:.1f}", text, _percent(sure)] for start, end, text, sure in events)
        drawing += table(["Start", "End", "Sentence", "Confidence"], rows)
    return drawing


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:z,.3f}" if abs(value) < 10 else f"{value:,.2f}"
    return f"{value:,}" if isinstance(value, int) else value


def _percent(probability: float) -> str:
    if probability < 0.0005:
        return "<0.1%"
    return f"{probability:.0%}" if probability >= 0.095 else f"{probability:.1%}"


def _choices(view: Choices) -> str:
    """The less likely a token, the more orange."""
    chips, rows = [], []
    for at, (token, probability) in enumerate(zip(view.tokens, view.probabilities, strict=True)):
        names = [token] if view.words is None else [view.words[at], token]
        others = [(other, _percent(share)) for other, share in view.alternatives[at]]
        hint = escape("\n".join(f"{other}  {share}" for other, share in others))
        tag = "" if view.words is None else f"<b>{escape(token)}</b>"
        chips.append(
            f'<span class="token" style="--doubt:{max(0, 1 - probability):.0%}" title="{hint}">'
            f"<bdi>{escape(names[0])}</bdi>{tag}<small>{escape(_percent(probability))}</small></span>"
        )
        listed = (
            f'<span class="other"><bdi>{escape(a)}</bdi> <small>{escape(b)}</small></span>' for a, b in others
        )
        rows.append([*names, _percent(probability), Html(" ".join(listed))])
    shown = f'<div class="tokens">{"".join(chips)}</div>'
    if not any(view.alternatives):
        return shown
    header = [*(["Token"] if view.words is None else ["Word", "Tag"]), "Probability", "Alternatives"]
    return f"{shown}<details><summary>Show the alternatives</summary>{table(header, rows)}</details>"
