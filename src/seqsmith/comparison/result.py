"""The result of `seqsmith.compare`, and its files."""

import copy
import csv
import html
import io
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqsmith.comparison.figures import main_figure
from seqsmith.comparison.report import report_html
from seqsmith.comparison.wording import against_best, report_text
from seqsmith.core.errors import InputError
from seqsmith.core.files import OutputFile, as_plain_cell
from seqsmith.pages.document import notebook_frame, require_plots, showable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

JSON, CSV, REPORT, FIGURE = FILES = ("comparison.json", "scores.csv", "report.html", "comparison.png")
_FACTS = ("training_seconds", "per_second", "parameters", "bytes")


class Comparison:
    """Scores, intervals and tests of several systems. `print` shows the table, and a notebook the report."""

    def __init__(self, record: dict[str, Any]) -> None:
        self._record = record
        self.metric: str = record["metric"]  # by which the systems are ranked
        self.winner: str | None = record["winner"]  # None unless one is clearly ahead of all others
        self.verdict: str = record["verdict"]
        self.failures: dict[str, str] = dict(record["failures"])
        self.scores: dict[str, dict[str, float]] = {
            system["name"]: {name: score["value"] for name, score in system["scores"].items()}
            for system in record["systems"]
        }

    def to_dict(self) -> dict[str, Any]:
        """Everything, as in `comparison.json`."""
        return copy.deepcopy(self._record)

    def figure(self) -> "Figure":
        """The scores, the learning curves, and quality against speed and size."""
        return main_figure(self._record)

    def save(self, out: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the JSON, the CSV, the report and the figure into a folder."""
        require_plots()
        files = {name: OutputFile(Path(out, name), overwrite=overwrite, parents=True) for name in FILES}
        text = json.dumps(self._record, ensure_ascii=False, indent=1) + "\n"
        files[JSON].write([text.encode(errors="replace")])
        files[CSV].write([self._csv().encode("utf-8-sig")])  # the mark tells Excel the encoding
        files[REPORT].write([report_html(self._record).encode()])
        with files[FIGURE].open() as file:
            self.figure().savefig(file, format="png", dpi=150)

    def _csv(self) -> str:
        record, written = self._record, io.StringIO()
        pairs = against_best(record)
        columns = [f"{name}{suffix}" for name in record["metrics"] for suffix in ("", "_low", "_high")]
        unseen = [f"{name}_unseen" for name, own in record["systems"][0]["scores"].items() if "unseen" in own]
        known = [name for name in (*_FACTS, "seen_share") if name in record["systems"][0]]
        header = ["system", "runs", *columns, "p_value", "clearly_behind", *known, *unseen, "error"]
        rows = []
        for system in record["systems"]:
            scores = [score[key] for score in system["scores"].values() for key in ("value", "low", "high")]
            pair = pairs.get(system["name"], {})
            tested = [pair.get("p_value"), pair.get("clear", False)]
            facts = [*map(system.get, known)]
            facts += [score["unseen"]["value"] for score in system["scores"].values() if unseen]
            rows.append([system["name"], len(system["runs"]), *scores, *tested, *facts, None])
        rows += [[name, *[None] * (len(header) - 2), error] for name, error in self.failures.items()]
        csv.writer(written).writerows([header, *([_as_text(cell) for cell in row] for row in rows)])
        return written.getvalue()

    def __str__(self) -> str:
        return report_text(self._record)

    def __repr__(self) -> str:
        return f"<seqsmith.Comparison of {len(self.scores)} systems: {self.verdict}>"

    def _repr_html_(self) -> str | None:
        try:
            return notebook_frame(report_html(self._record), "Comparison")
        except InputError:  # no matplotlib
            return f"<pre>{html.escape(str(self))}</pre>"


def _as_text(cell: Any) -> Any:
    """A cell that no spreadsheet reads as a formula."""
    return as_plain_cell(showable(cell)) if isinstance(cell, str) else cell
