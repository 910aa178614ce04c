"""Inputs that are not plain text, typed as one text: on the command line, or in the server's page."""

from seqsmith.core.errors import InputError
from seqsmith.tasks.qa.schema import split_sentences


def story_and_question(text: str) -> tuple[list[str], str]:
    """The last sentence is the question."""
    sentences = split_sentences(text)
    if not sentences:
        raise InputError("there is no question. Write a story, and end it with the question.")
    return sentences[:-1], sentences[-1]
