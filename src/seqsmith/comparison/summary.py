"""From the runs of all systems to the record that comparison.json holds and the report shows."""

import itertools
import json
import math
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqsmith.api.evaluation import measure_unseen
from seqsmith.comparison.mistakes import confident_mistakes, confusions
from seqsmith.comparison.running import ScoredRun
from seqsmith.comparison.scoring import TestSet
from seqsmith.comparison.wording import against_best, cut, is_all_seen, listed, metric_name, number, score
from seqsmith.core.notices import logger
from seqsmith.data.options import LEARNED, PER_FILE
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.significance import (
    FEWEST_DIFFERING,
    RESAMPLES,
    SEED,
    Estimate,
    Folds,
    estimate,
    paired_test,
)

_MOST_GROUPS, _SMALLEST_GROUP = 6, 20
_EXAMPLES, _REFERENCES = 20, 3


def by_length(test: TestSet, systems: dict[str, list[Measure]]) -> dict[str, Any]:
    """The scores of groups of about equal size."""
    lengths = np.array(test.listing.lengths)
    count = min(_MOST_GROUPS, max(1, len(lengths) // _SMALLEST_GROUP))
    distinct, counts = np.unique(lengths, return_counts=True)
    shares = np.cumsum(counts) / len(lengths)
    limits = np.unique([distinct[np.abs(shares - part / count).argmin()] for part in range(1, count + 1)])
    masks = np.array([(lengths > low) & (lengths <= high) for low, high in itertools.pairwise([-1, *limits])])
    weights = masks.astype(np.float64)
    scores = {
        name: np.mean([run.scores(weights) for run in runs], 0).tolist() for name, runs in systems.items()
    }
    groups = [
        {
            "shortest": int(lengths[mask].min()),
            "longest": int(lengths[mask].max()),
            "examples": int(mask.sum()),
            "scores": {name: _finite(values[index]) for name, values in scores.items()},
        }
        for index, mask in enumerate(masks)
    ]
    return {"unit": test.listing.length_unit, "of": test.listing.length_of, "groups": groups}


def most_different(test: TestSet, systems: dict[str, list[ScoredRun]], metric: str) -> dict[str, Any]:
    """The examples that move the systems' scores furthest apart, in the first run of each."""
    measures = [one for runs in systems.values() if isinstance(one := runs[0].measures[metric], Measure)]
    differing = np.flatnonzero(np.any([measures[0].differs(other) for other in measures], 0))
    usual = np.mean([one.statistics.sum(0) for one in measures], 0)
    spread = np.ptp([one.totals(usual + one.statistics[differing]) for one in measures], 0)
    order = np.argsort(-spread.round(12), kind="stable")
    by_input: dict[str, int] = {}
    for index in differing[order[spread[order] > 0]].tolist():
        by_input.setdefault(test.listing.inputs[index], index)
    shown = []
    for index in itertools.islice(by_input.values(), _EXAMPLES):
        outputs = {
            name: {
                "text": cut(test.task.show(test.data, index, runs[0].outputs[index])),
                "score": _finite(float(one.totals(one.statistics[[index]])[0])),
            }
            for (name, runs), one in zip(systems.items(), measures, strict=True)
        }
        references = test.listing.references[index]
        shown.append(
            {
                "number": index + 1,
                "input": cut(test.listing.inputs[index]),
                "picture": test.task.picture(test.data, index),
                "references": list(map(cut, references[:_REFERENCES])),
                "more_references": len(references[_REFERENCES:]),
                "outputs": outputs,
            }
        )
    return {"metric": metric, "differing": len(differing), "shown": shown}


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def verdict(record: dict[str, Any]) -> dict[str, Any]:
    """A winner must be clearly ahead of every other system, on examples that none was trained on."""
    best, metric = record["systems"][0]["name"], metric_name(record["metric"])
    pairs = list(against_best(record).values())
    if not pairs and "folds" in record["test"]:
        own = record["systems"][0]["scores"][record["metric"]]
        value, low, high = (score(own[key], record["metric"]) for key in ("value", "low", "high"))
        return {"winner": None, "verdict": f"{best} scores {value} {metric} (95% interval {low} to {high})."}
    if not pairs:
        return {"winner": None, "verdict": f"Only {best} was scored, so there is nothing to compare it with."}
    if is_all_seen(record):
        return {"winner": None, "verdict": "No winner: the test would only show which system memorises best."}
    level = [pair for pair in pairs if not pair["clear"]]
    pair = (level or pairs)[0]
    gap, other = pair["difference"], pair["second"]
    low, high = (pair["low"], pair["high"]) if gap > 0 else (-pair["high"], -pair["low"])
    metric += f" on the unseen {record['test']['unit']}" if record["seen_examples"] else ""
    lead = f"{number(abs(gap))} {metric} (95% interval {number(low)} to {number(high)})"
    if not level:
        rest = ", and is clearly ahead of the rest too" if len(pairs) > 1 else ""
        return {"winner": best, "verdict": f"{best} is the best: it leads {other} by {lead}{rest}."}
    if not gap:
        reason = f"{best} and {other} have the same {metric}."
    elif pair["differing_examples"] < FEWEST_DIFFERING:
        count = f"{pair['differing_examples']} of the {record['test']['unit']}"
        reason = f"{best} leads {other} by {number(abs(gap))} {metric}, but they differ on only {count}."
    else:
        reason = f"{best} leads {other} by {lead}, which could be chance."
    if len(level) > 1:
        reason += f" Nor is {best} clearly ahead of {listed([pair['second'] for pair in level[1:]], 'or')}."
    return {"winner": None, "verdict": f"No clear winner: {reason}"}


def _is_statistical(run: ScoredRun) -> bool:
    return not run.facts["parameters"] and "export" not in run.manifest


def caveats(systems: dict[str, list[ScoredRun]], has_folds: bool) -> list[str]:
    notes = []
    single = [name for name, runs in systems.items() if len(runs) == 1]
    if len(single) < len(systems):
        notes.append("With several runs, a score is their mean, and its interval and p include their spread.")
    if has_folds:
        notes.append(
            "Each example was scored by a model that was trained on the other folds, so one that is trained "
            "on all the data may do a little better. The intervals allow for the folds' shared training data."
        )
    elif single:
        whose = "Each system" if len(single) == len(systems) else f"Each of {listed(single)}"
        whose = single[0] if len(single) == 1 else whose
        notes.append(
            f"{whose} has one run, so its interval covers the choice of test examples, "
            "not what another training seed would give."
        )
    trained = [run for runs in systems.values() for run in runs if run.manifest]
    if len({run.manifest.get("train_digest", "").partition("+")[0] for run in trained}) > 1:
        notes.append("The models were not all trained on the same examples.")
    budgets = {
        tuple(
            run.manifest.get("request", {}).get("training", {}).get(key)
            for key in ("time", "epochs", "steps")
        )
        for run in trained
        if run.facts["parameters"]
    }
    if len(budgets) > 1:
        notes.append("The networks were not all trained with the same budget.")
    if any(any(limits[1:]) for limits in budgets) and any(_is_statistical(run) for run in trained):
        notes.append("A limit on steps or epochs does not bind a statistical model.")
    if unfinished := [run.facts["source"] for run in trained if not run.manifest.get("finished")]:
        notes.append(f"Training has not finished in {listed(unfinished)}.")
    readings = {
        json.dumps(
            {key: one for key, one in run.settings.get("data", {}).items() if key not in PER_FILE | LEARNED}
        )
        for run in trained
    }
    if len(readings) > 1:
        notes.append(
            "The models read their data with different settings. The test data was read once for all, "
            "so some scores may differ from those of evaluate."
        )
    return notes


_AVERAGED = ("training_seconds", "steps", "per_second", "parameters", "bytes", "seen_share")


def summarise(
    test: TestSet, systems: dict[str, list[ScoredRun]], metric: str | None, seen: NDArray[np.bool_]
) -> dict[str, Any]:
    """Scores are of all examples. Ranks and tests leave out those `seen` by any system, if others remain."""
    runs = [run for own in systems.values() for run in own]
    names, notes = test.task.comparable(
        test.data, [run.measures for run in runs], [run.settings for run in runs]
    )
    if metric and metric not in names:
        logger.warning("%s cannot compare these systems, so they are ranked by %s.", metric, names[0])
    metric = metric if metric in names else names[0]
    names = list(dict.fromkeys([metric, *names]))

    def measures(name: str) -> dict[str, list[Any]]:
        return {system: [run.measures[name] for run in own] for system, own in systems.items()}

    unseen = {
        system: [measure_unseen(test.task, test.data, run.outputs, test.measure_options, seen) for run in own]
        for system, own in (systems.items() if seen.any() else ())
    }
    has_unseen = bool(unseen) and all(set(names) <= set(run) for own in unseen.values() for run in own)
    all_seen = bool(seen.any()) and not has_unseen

    def fair(name: str) -> dict[str, list[Any]]:
        return (
            {system: [run[name] for run in unseen[system]] for system in systems}
            if has_unseen
            else measures(name)
        )

    first = {name: one for name in names if isinstance(one := runs[0].measures[name], Measure)}
    sign = -1 if first[metric].higher_is_better else 1
    means = {system: math.fsum(one.value for one in own) / len(own) for system, own in fair(metric).items()}
    systems = {system: systems[system] for system in sorted(systems, key=lambda name: sign * means[name])}

    scores: dict[str, dict[str, Any]] = {system: {} for system in systems}
    pairs = []
    for name in names:
        described, estimates = _estimated(measures(name), test.folds)
        if has_unseen:
            without, estimates = _estimated(fair(name), test.folds and test.folds.select(~seen))
            described = {system: own | {"unseen": without[system]} for system, own in described.items()}
        for system, own in described.items():
            scores[system][name] = own
        for ahead, behind in itertools.combinations(estimates, 2):
            pair = asdict(paired_test(estimates[ahead], estimates[behind]))
            pair["clear"] &= not all_seen
            pairs.append({"metric": name, "first": ahead, "second": behind, **pair})

    detail = next((name for name, one in first.items() if one.suits_one_example), metric)
    record = {
        "metric": metric,
        "metrics": {
            name: {
                "higher_is_better": name not in first or first[name].higher_is_better,
                "signature": first[name].signature if name in first else None,
            }
            for name in names
        },
        "test": {
            "origin": test.data.origin,
            "examples": len(test.data),
            "unit": test.task.unit,
            "resamples": RESAMPLES,
            "seed": SEED,
            **({"folds": int(test.folds.numbers.max()) + 1} if test.folds else {}),
        },
        "seen_examples": len(seen) if all_seen else int(seen.sum()),
        "systems": [_describe(system, own, scores[system]) for system, own in systems.items()],
        "pairs": pairs,
        "by_length": by_length(test, measures(metric)),
        "examples": most_different(test, systems, detail),
        "confusions": confusions(test, systems),
        "mistakes": confident_mistakes(test, systems),
        "notes": notes + caveats(systems, test.folds is not None),
    }
    return verdict(record) | record


def _estimated(
    systems: dict[str, list[Any]], folds: Folds | None
) -> tuple[dict[str, dict[str, Any]], dict[str, Estimate]]:
    """One score of each system with its interval; and its resamples, unless it is a plain `Score`."""
    runs = list(systems.values())
    estimates = (
        dict(zip(systems, estimate(runs, folds), strict=True)) if isinstance(runs[0][0], Measure) else {}
    )
    described = {}
    for system, own in systems.items():
        values = [run.value for run in own]
        low, high = estimates[system].interval() if estimates else (None, None)
        mean = estimates[system].value if estimates else fmean(values)
        described[system] = {"value": mean, "low": low, "high": high, "runs": values}
        if folds and estimates:
            described[system]["folds"] = list(map(_finite, estimates[system].by_fold.tolist()))
    return described, estimates


def _describe(name: str, runs: list[ScoredRun], scores: dict[str, Any]) -> dict[str, Any]:
    known = {key: [run.facts[key] for run in runs if run.facts.get(key) is not None] for key in _AVERAGED}
    means = {key: float(np.mean(values)) if values else None for key, values in known.items()}
    return {"name": name, "scores": scores, **means, "runs": [run.facts for run in runs]}
