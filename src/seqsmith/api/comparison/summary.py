"""From the runs of all systems to the record that comparison.json holds and the report shows."""

import itertools
import math
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from seqsmith.api.comparison.breakdown import by_length, most_different
from seqsmith.api.comparison.running import Run
from seqsmith.api.comparison.scorer import Scorer
from seqsmith.api.comparison.verdict import caveats, verdict
from seqsmith.core.notices import logger
from seqsmith.metrics.measures import Measure
from seqsmith.metrics.significance import RESAMPLES, SEED, estimate, paired_test

_AVERAGED = ("training_seconds", "steps", "per_second", "parameters", "bytes")


def summarise(scorer: Scorer, systems: dict[str, list[Run]], metric: str | None) -> dict[str, Any]:
    runs = [run for own in systems.values() for run in own]
    names, notes = scorer.choose([run.measures for run in runs], [run.settings for run in runs])
    if metric and metric not in names:
        logger.warning("%s cannot compare these systems, so they are ranked by %s.", metric, names[0])
    metric = metric if metric in names else names[0]
    names = list(dict.fromkeys([metric, *names]))

    def measures(name: str) -> dict[str, list[Any]]:
        return {system: [run.measures[name] for run in own] for system, own in systems.items()}

    first = {name: one for name in names if isinstance(one := runs[0].measures[name], Measure)}
    sign = -1 if first[metric].higher_is_better else 1
    means = {
        system: math.fsum(one.value for one in own) / len(own) for system, own in measures(metric).items()
    }
    systems = {system: systems[system] for system in sorted(systems, key=lambda name: sign * means[name])}

    scores: dict[str, dict[str, Any]] = {system: {} for system in systems}
    pairs = []
    for name in names:
        if name not in first:
            for system, values in measures(name).items():
                scores[system][name] = {"value": fmean(values), "low": None, "high": None, "runs": values}
            continue
        estimates = dict(zip(systems, estimate(list(measures(name).values())), strict=True))
        for system, own in estimates.items():
            low, high = own.interval()
            by_run = [run.value for run in own.runs]
            scores[system][name] = {"value": own.value, "low": low, "high": high, "runs": by_run}
        pairs += [
            {
                "metric": name,
                "first": one,
                "second": other,
                **asdict(paired_test(estimates[one], estimates[other])),
            }
            for one, other in itertools.combinations(systems, 2)
        ]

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
            "origin": scorer.examples.origin,
            "examples": len(scorer.inputs),
            "unit": scorer.unit,
            "resamples": RESAMPLES,
            "seed": SEED,
        },
        "systems": [_describe(system, own, scores[system]) for system, own in systems.items()],
        "pairs": pairs,
        "by_length": by_length(scorer, measures(metric)),
        "examples": most_different(scorer, systems, detail),
        "notes": notes + caveats(systems),
    }
    return verdict(record) | record


def _describe(name: str, runs: list[Run], scores: dict[str, Any]) -> dict[str, Any]:
    known = {key: [run.facts[key] for run in runs if run.facts.get(key) is not None] for key in _AVERAGED}
    means = {key: float(np.mean(values)) if values else None for key, values in known.items()}
    return {"name": name, "scores": scores, **means, "runs": [run.facts for run in runs]}
