"""The one reader with each task's schema."""

from seqsmith.data.formats.lines import TEXT
from seqsmith.data.options import ReadOptions
from seqsmith.data.pairs import PAIRS, SOURCES
from seqsmith.data.reader import read
from seqsmith.data.sentences import TAGGED
from seqsmith.tasks.classify.schema import LABELLED, UNLABELLED
from seqsmith.tasks.qa.schema import OPEN_QUESTIONS, QUESTIONS
from seqsmith.tasks.tagging.schema import Untagged, from_offsets, sentences_to_tag
from seqsmith.tasks.tagging.segmented import SEGMENTED
from seqsmith.text.words import split_words

NONE = ReadOptions()


def reader_of(schema):
    return lambda data, options=NONE, trained=NONE: read(data, schema, options, trained)


read_pairs, read_inputs, read_text_lines = map(reader_of, (PAIRS, SOURCES, TEXT))
read_labelled, read_texts = map(reader_of, (LABELLED, UNLABELLED))
read_tagged, read_segmented = map(reader_of, (TAGGED, SEGMENTED))
read_questions, read_open_questions = map(reader_of, (QUESTIONS, OPEN_QUESTIONS))


def read_untagged(inputs, options, known, columns=None):
    data = read(inputs, Untagged(columns), options)
    return sentences_to_tag(data, lambda text, written: from_offsets(text, written, split_words(text, known)))
