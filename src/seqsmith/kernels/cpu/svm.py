"""Linear support vector machines by dual coordinate descent (Hsieh et al. 2008), all classes at once."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import compiled


@compiled
def coordinate_descent_pass(
    rows: tuple[NDArray, NDArray, NDArray],
    signs: NDArray,
    costs: NDArray,
    order: NDArray,
    duals: NDArray,
    weights: NDArray,
) -> float:
    """Make one pass for the squared hinge loss, and return the largest violation of optimality.

    `rows` is sparse: offsets, columns and values. `signs`, `costs` and `duals` are `[examples, classes]`.
    `weights` is `[features + 1, classes]`, with the biases last.
    """
    offsets, columns, values = rows
    classes, worst = weights.shape[1], 0.0
    margins = np.empty(classes, np.float32)
    for example in order:
        margins[:], square = weights[-1], 1.0
        for at in range(offsets[example], offsets[example + 1]):
            value, row = values[at], weights[columns[at]]
            square += value * value
            for label in range(classes):
                margins[label] += value * row[label]
        for label in range(classes):
            sign, dual, softness = signs[example, label], duals[example, label], 0.5 / costs[example, label]
            slope = sign * margins[label] - 1 + softness * dual
            if dual == 0 and slope >= 0:
                continue
            worst = max(worst, abs(slope))
            duals[example, label] = max(0.0, dual - slope / (square + softness))
            change = (duals[example, label] - dual) * sign
            weights[-1, label] += change
            for at in range(offsets[example], offsets[example + 1]):
                weights[columns[at], label] += change * values[at]
    return worst
