"""The HTML report of a comparison, from its record."""

import itertools
import re
from importlib import resources

from rapidfuzz.distance import LCSseq

from seqsmith.comparison import wording as words
from seqsmith.comparison.figures import colour, length_range, panel_figure, panels
from seqsmith.comparison.wording import Record, metric_name, score
from seqsmith.pages.document import Html, escape, figure_html, page, table

_OPEN_EXAMPLES = 5


def report_html(record: Record) -> str:
    count = len(record["systems"])
    title = f"Comparison of {count} systems" if count > 1 else "Scores of one system"
    parts = [_summary, _figures, _pairs, _examples, _details]
    body = f'<h1>{escape(title)}</h1>\n<p class="muted">{escape(_setting(record))}</p>\n'
    body += "\n".join(f"<section>{shown}</section>" for part in parts if (shown := part(record)))
    return page(title, body, resources.files("seqsmith.comparison").joinpath("report.css").read_text("utf-8"))


def _setting(record: Record) -> str:
    test, training = record["test"], record["training"]
    text = f"Task: {record['task']}. Tested on {test['examples']:,} {test['unit']} of {test['origin']}."
    if training:
        limits = [f"{training[key]:,} {key}" for key in ("epochs", "steps") if training[key]]
        limits += [words.duration(training["time"])] if training["time"] else []
        budget = f"for {words.listed(limits, 'or')} each" if limits else "with no set budget"
        text += (
            f" Trained {budget} on the same {training['examples']:,} examples of {training['origin']}, "
            f"and validated on {training['validation']:,}."
        )
    return text


def _names(record: Record) -> dict[str, Html]:
    return {
        system["name"]: Html(
            f'<span class="system"><i style="background:{colour(index)}"></i>'
            f"<bdi>{escape(system['name'])}</bdi></span>"
        )
        for index, system in enumerate(record["systems"])
    }


def _summary(record: Record) -> str:
    (headings, rows), names = words.main_table(record), _names(record)

    def cell(heading: str, text: str) -> object:
        if heading == "standing":
            return Html(f'<span class="standing {text.split()[-1]}">{text}</span>')
        if heading == headings[1]:
            return Html(f"<b>{text}</b>")
        return names[text] if heading == "system" else text

    failures = "".join(
        f'<p class="failure"><b>{escape(name)}</b> failed: {escape(cause)}</p>'
        for name, cause in record["failures"].items()
    )
    notes = "".join(f"<li>{escape(note)}</li>" for note in record["notes"])
    return (
        f'<p class="verdict {"won" if record["winner"] else ""}">{escape(record["verdict"])}</p>{failures}'
        + table(headings, [list(map(cell, headings, row)) for row in rows])
        + f'<ul class="notes">{notes}</ul>'
    )


def _figures(record: Record) -> str:
    shown = "".join(
        f"<div><h2>{panel.title}</h2>{figure_html(panel_figure(record, panel), panel.title)}"
        f'<p class="caption">{panel.caption}</p></div>'
        for panel in panels(record)
    )
    return f'<div class="columns panels">{shown}{_lengths(record)}</div>'


def _lengths(record: Record) -> str:
    names, metric = _names(record), record["metric"]
    groups = record["by_length"]["groups"]
    lengths = [
        [shown, *(score(group["scores"][name], metric) for group in groups)] for name, shown in names.items()
    ]
    lengths.append([record["test"]["unit"], *(f"{group['examples']:,}" for group in groups)])
    shown = table([record["by_length"]["unit"], *map(length_range, groups)], lengths)
    return f'<div class="lengths"><h2>Scores by length</h2>{shown}</div>' if groups[1:] else ""


def _pairs(record: Record) -> str:
    names, metric = _names(record), record["metric"]
    if len(names) < 3:  # the verdict says it all
        return ""
    pairs = {(pair["first"], pair["second"]): pair for pair in record["pairs"] if pair["metric"] == metric}

    def cell(pair: Record | None) -> Html:
        if pair is None:
            return Html("")
        gap, style = score(abs(pair["difference"]), metric), "clear" if pair["clear"] else "unclear"
        return Html(f'<span class="gap {style}">{gap}<small>p {words.p_value(pair)}</small></span>')

    ranked = list(names)
    rows = [[names[one], *(cell(pairs.get((one, other))) for other in ranked[1:])] for one in ranked[:-1]]
    return (
        f'<h2>Which leads are clear</h2><p class="caption">How far each row leads each column in '
        f"{metric_name(metric)}. A green lead is clear; a grey one could be chance.</p>"
        f'<div class="leads">{table(["", *(names[name] for name in ranked[1:])], rows)}</div>'
    )


def _marked(text: str, references: list[str]) -> str:
    """With the words marked that the closest reference lacks in their place."""
    pieces = re.findall(r"\s*\S+", text)
    tokens = [piece.strip() for piece in pieces]
    closest = max(
        (one.split() for one in references), key=lambda one: LCSseq.similarity(tokens, one), default=tokens
    )
    kept = {
        block.a + offset
        for block in LCSseq.editops(tokens, closest).as_matching_blocks()
        for offset in range(block.size)
    }
    shown = []
    for same, group in itertools.groupby(enumerate(pieces), lambda piece: piece[0] in kept):
        run = escape("".join(piece for _, piece in group))
        shown.append(run if same else f"{run[: -len(run.lstrip())]}<mark>{run.lstrip()}</mark>")
    return "".join(shown)


def _example(example: Record, metric: str, names: dict[str, Html]) -> str:
    def row(label: str, text: str, value: str = "", style: str = "") -> str:
        return (
            f'<div class="row {style}"><span>{label}</span><p dir="auto">{text}</p><span>{value}</span></div>'
        )

    picture = f'<img alt="" src="{escape(example["picture"])}">' if example["picture"] else ""
    rows = [row(f"input {example['number']:,}", picture + escape(example["input"]), style="given input")]
    rows += [row("reference", escape(text), style="given") for text in example["references"]]
    if example["more_references"]:
        rows.append(row("", f"<small>and {example['more_references']:,} more</small>", style="given"))
    rows += [
        row(names[name], _marked(output["text"], example["references"]), score(output["score"], metric))
        for name, output in example["outputs"].items()
    ]
    return f'<article class="example">{"".join(rows)}</article>'


def _examples(record: Record) -> str:
    found, test, names = record["examples"], record["test"], _names(record)
    if len(names) < 2:
        return ""
    metric, heading = metric_name(found["metric"]), "<h2>Where the systems differ most</h2>"
    if not found["shown"]:
        return f"{heading}<p>Their {metric} is the same on all {test['unit']}.</p>"
    caption = (
        f"Their {metric} differs on {found['differing']:,} of {test['examples']:,} {test['unit']}. These "
        f"move the systems furthest apart; the number on the right is the {metric} of each."
    )
    caption += " Words that depart from the reference are marked." * bool(found["shown"][0]["references"])
    caption += " Each system's first run is shown." * any(len(one["runs"]) > 1 for one in record["systems"])
    cards = [_example(example, found["metric"], names) for example in found["shown"]]
    rest = cards[_OPEN_EXAMPLES:]
    more = f"<details><summary>{len(rest)} more</summary>{''.join(rest)}</details>" if rest else ""
    return f'{heading}<p class="caption">{caption}</p>{"".join(cards[:_OPEN_EXAMPLES])}{more}'


def _details(record: Record) -> str:
    names, metric, machine = _names(record), record["metric"], record["machine"]

    def with_interval(name: str, own: Record) -> Html:
        interval = "" if own["low"] is None else f"{score(own['low'], name)}–{score(own['high'], name)}"
        return Html(f"{score(own['value'], name)}<small><br>{interval}</small>")

    scores = [
        [names[one["name"]], *itertools.starmap(with_interval, one["scores"].items())]
        for one in record["systems"]
    ]
    runs = [
        [
            *(names[system["name"]], score(value, metric), words.duration(run.get("training_seconds"))),
            *("-" if run.get(key) is None else f"{run[key]:,}" for key in ("seed", "steps", "parameters")),
            Html(f'<code class="source">{escape(run["source"])}</code>'),
        ]
        for system in record["systems"]
        for run, value in zip(system["runs"], system["scores"][metric]["runs"], strict=True)
    ]
    signatures = "\n".join(
        f"{name}: {one['signature']}" for name, one in record["metrics"].items() if one["signature"]
    )
    method = (
        f"Intervals and p-values come from {record['test']['resamples']:,} paired bootstrap resamples of the "
        "test set, drawn as sacreBLEU draws them. A lead is clear when p is below 0.05, the 95% interval of "
        "the difference excludes zero, and the systems differ on at least six examples. A winner is clearly "
        f"ahead of every other system. Speed was measured on {machine['device']} with {machine['threads']} "
        f"thread{'s' * (machine['threads'] > 1)}, by seqsmith {record['seqsmith_version']}."
    )
    folded = {
        "Every run": table(
            ["system", metric_name(metric), "training", "seed", "steps", "parameters", "from"], runs
        ),
        "Method and signatures": f"<p>{escape(method)}</p><pre>{escape(signatures)}</pre>",
    }
    falling = [metric_name(name) for name, one in record["metrics"].items() if not one["higher_is_better"]]
    caption = "With 95% intervals." + (f" Lower is better for {words.listed(falling)}." if falling else "")
    return (
        f'<h2>All scores</h2><p class="caption">{caption}</p>'
        + table(["system", *map(metric_name, record["metrics"])], scores)
        + "".join(f"<details><summary>{title}</summary>{shown}</details>" for title, shown in folded.items())
    )
