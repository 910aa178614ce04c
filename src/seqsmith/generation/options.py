"""How one call decodes: the model's stored settings under the caller's options."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Self

from seqsmith.core.errors import InputError
from seqsmith.core.settings import SettingsTree
from seqsmith.generation import SearchSettings
from seqsmith.generation.reranking import Reranker, ShallowFusion, parse_other_models, utility_metric
from seqsmith.generation.settings import SAMPLING_SETTINGS
from seqsmith.text.tokenizer import Tokenizer

DECODING_OPTIONS = (*SearchSettings.model_fields, "seed")
RELATIVE_LIMIT = ("max_length_ratio", "max_length_extra")


@dataclass(frozen=True)
class Decoding:
    """The checked decoding options of one call."""

    search: SearchSettings
    nbest: int = 1
    batch_size: int | None = None
    seed: int | None = None
    fusion: ShallowFusion | None = None
    reranker: Reranker | None = None
    scored: bool = True  # if not, nothing reads the scores that a greedy search gives

    @classmethod
    def parse(cls, stored: SearchSettings, options: SettingsTree, target: Tokenizer | None = None) -> Self:
        """Take `nbest`, `batch_size`, DECODING_OPTIONS and RERANKING_OPTIONS from a predictor's options.

        A stored setting gives way to an option that contradicts it; two such options are refused.
        `target` is the tokenizer of the search, if a language model could be fused into it.
        """
        given = {name: options[name] for name in options if name in SearchSettings.model_fields}
        values = stored.model_dump() if given else {}
        if "beam" in given:
            values["sample"] = False
        if given.keys() & SAMPLING_SETTINGS:
            values["sample"] = True
        if given.keys() & RELATIVE_LIMIT:
            values["max_length"] = None
        search = SearchSettings.parse(values | given) if given else stored
        fusion, reranker = parse_other_models(options, target, search.beam if "beam" in given else None)
        nbest, seed = options.get("nbest", 1), _seed(options.get("seed"))
        decoding = cls(search, nbest, options.get("batch_size"), seed, fusion, reranker)
        decoding._refuse_idle(options)
        if search.mbr:
            utility_metric(search.mbr_metric)  # refuses a bad one before the search
        if search.mbr and nbest > search.mbr:
            raise InputError(f"nbest ({nbest}) cannot exceed mbr ({search.mbr}). Raise mbr.")
        if search.mbr and decoding.reranked:
            raise InputError("mbr and reranking by lm or reverse each choose the output. Use one of them.")
        if decoding.reranked and decoding.candidates == 1:
            raise InputError("a beam of 1 leaves lm or reverse nothing to rerank. Widen the beam.")
        if search.samples or decoding.candidates <= search.beam:
            return decoding
        if "beam" in given:
            cause = "mbr" if search.mbr else "rerank" if decoding.reranked > nbest else "nbest"
            wanted = f"{cause} ({decoding.candidates})"
            raise InputError(f"{wanted} cannot exceed the beam ({search.beam}). Widen the beam.")
        widened = SearchSettings.parse(search.model_dump() | {"beam": decoding.candidates})
        return replace(decoding, search=widened)

    @property
    def candidates(self) -> int:
        """How many outputs to find for each input."""
        return self.search.mbr or max(self.nbest, self.reranked)

    @property
    def reranked(self) -> int:
        """How many outputs to rerank; 0 if none are."""
        return self.reranker.candidates if self.reranker else 0

    def _refuse_idle(self, options: SettingsTree) -> None:
        """Refuse any option that would have no effect."""
        search = self.search
        if search.samples and options.get("beam", 1) != 1:
            raise InputError("sampling uses no beam. Leave out beam; nbest gives several samples.")
        for name in (*SAMPLING_SETTINGS, "seed"):
            if name in options and not search.samples:
                raise InputError(
                    f"{name} applies only to sampling, which is off. Drop it, or turn sample on."
                )
        if "mbr_metric" in options and not search.mbr:
            raise InputError("mbr_metric applies only with mbr. Give the number of candidates too.")
        for name in RELATIVE_LIMIT:
            if name in options and "max_length" in options:
                raise InputError(f"max_length replaces the limit that {name} sets. Give one of them.")


def _seed(value: Any) -> int | None:
    if value is not None and (not isinstance(value, Integral) or int(value) < 0):
        raise InputError(f"seed must be a whole number of at least 0 (given {value!r})")
    return None if value is None else int(value)
