"""The exported networks that read their input once, as the predictors see them."""

import numpy as np
from numpy.typing import NDArray

from seqsmith.core.threads import Runner
from seqsmith.data.batching import Indices, Sequences
from seqsmith.generation.batches import in_batches, one_pass_batches
from seqsmith.runtime.onnx import format as files
from seqsmith.runtime.onnx.session import Session, padded, real_places
from seqsmith.storage.folder import ModelFolder
from seqsmith.text.lexicon import EncodedWords
from seqsmith.text.ngrams import SparseRows


class _WordReader(Runner):
    def __init__(self, folder: ModelFolder, threads: int, table: str, shape: tuple[int, ...]) -> None:
        super().__init__(threads)
        self._network = Session(folder, files.NETWORK)
        with folder.reading(files.TABLES):
            self._table = folder.read_arrays(files.TABLES)[0][table].reshape(shape)

    def _scores(self, words: EncodedWords) -> NDArray[np.float32]:
        given = {
            "lengths": words.lengths,
            "features": padded(words.features, words.lengths),
            "words": padded(words.words.ids, words.lengths),
            "spellings": padded(words.spellings.ids, words.spellings.lengths),
            "spelling_lengths": words.spellings.lengths,
            "vector_rows": words.vector_rows,
        }
        return self._network.run(given)["scores"]


class ExportedTagger(_WordReader):
    def __init__(self, folder: ModelFolder, threads: int, tags: int) -> None:
        super().__init__(folder, threads, "transitions", (tags + 1, tags + 1))

    def tag_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return self._scores(words)[real_places(words.lengths)]

    def transition_scores(self) -> NDArray[np.float32]:
        return self._table


class ExportedClassifier(_WordReader):
    def __init__(self, folder: ModelFolder, threads: int, has_ngrams: bool) -> None:
        super().__init__(folder, threads, "blend", (2,))
        if has_ngrams:
            self._linear = Session(folder, files.NGRAM_MODEL)

    def label_scores(self, words: EncodedWords) -> NDArray[np.float32]:
        return self._scores(words)

    def margins(self, ngrams: SparseRows) -> NDArray[np.float32]:
        texts = Sequences(ngrams.columns.astype(np.int32), np.diff(ngrams.offsets))

        def run(batch: Indices) -> list[NDArray]:
            rows, lengths = texts.rows(batch), texts.lengths[batch]
            given = {
                "ngrams": padded(texts.ids[rows], lengths),
                "values": padded(ngrams.values[rows], lengths),
            }
            return list(self._linear.run(given)["scores"])

        return np.stack(in_batches([self], run, one_pass_batches(np.maximum(1, texts.lengths), None)))

    def blend_weights(self) -> NDArray[np.float32]:
        return self._table


class ExportedMemoryNetwork(Runner):
    def __init__(self, folder: ModelFolder, threads: int) -> None:
        super().__init__(threads)
        self._network = Session(folder, files.NETWORK)

    def answer(
        self, sentences: Sequences, questions: Indices, memories: Sequences
    ) -> tuple[NDArray, NDArray]:
        given = {
            "sentences": padded(sentences.ids, sentences.lengths),
            "questions": questions,
            "memories": padded(memories.ids, memories.lengths),
            "lengths": memories.lengths,
        }
        results = self._network.run(given)
        return results["scores"], results["hops"]
