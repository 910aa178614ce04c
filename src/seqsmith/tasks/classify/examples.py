"""Which labelled texts can be used."""

from dataclasses import replace

from seqsmith.core.errors import InputError
from seqsmith.data.pairs import Pairs
from seqsmith.tasks.examples import error_about, warn_about

SEVERAL_LABELS = "several labels"  # a format, which outlasts any split of the examples


def usable(examples: Pairs, multiple: bool) -> Pairs:
    """Without empty texts and, where each text has one label, without those that have none."""
    unusable = [
        index
        for index, (text, labels) in enumerate(zip(examples.sources, examples.targets, strict=True))
        if not text.strip() or not (labels or multiple)
    ]
    if len(unusable) == len(examples):
        raise InputError("every example lacks its text or its label. Check the columns.", examples.origin)
    for index, labels in enumerate(examples.targets):
        if len(labels) > 1 and not multiple:
            cause = "this has several labels, but the model gives one. Train with multiple_labels=true."
            raise error_about(examples, index, cause)
    warn_about(examples, unusable, "the text or the label is empty, so the example is not used.")
    kept = examples.select(sorted(set(range(len(examples))) - set(unusable)))
    return replace(kept, format=SEVERAL_LABELS) if multiple else kept
