"""The shape that outputs and references must have."""

from collections.abc import Iterable, Mapping
from typing import Any

from seqsmith.core.errors import InputError


def checked_examples(outputs: Any, references: Any) -> tuple[list[str], list[list[str]]]:
    if not _is_list(outputs) or not _is_list(references):
        raise InputError("give a list of outputs, and a list that holds a list of references for each.")
    outputs = list(outputs)
    references = [list(texts) if _is_list(texts) else texts for texts in references]
    if len(outputs) != len(references):
        raise InputError(
            f"the numbers of outputs ({len(outputs):,}) and of lists of references ({len(references):,}) "
            "differ. Give one list of references for each output."
        )
    if not outputs:
        raise InputError("there are no examples to score.")
    for number, (output, texts) in enumerate(zip(outputs, references, strict=True), 1):
        if not isinstance(output, str):
            raise InputError(f"output {number} must be a text, not {type(output).__name__}.")
        if not isinstance(texts, list) or not texts or not all(isinstance(text, str) for text in texts):
            raise InputError(
                f"the references of example {number} must be a list of one or more texts. "
                "With one reference each, pass [[text] for text in references]."
            )
    return outputs, references


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
