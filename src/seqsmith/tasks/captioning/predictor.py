"""Writing and scoring captions of pictures, with one model or an ensemble."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import ClassVar

from seqsmith.core.errors import InputError
from seqsmith.data.dataset import Dataset
from seqsmith.data.media.pictures import Picture
from seqsmith.data.pairs import one_target_each
from seqsmith.generation.encoding import Encoding
from seqsmith.generation.options import DECODING_OPTIONS, RELATIVE_LIMIT, Decoding
from seqsmith.generation.outputs import as_records, candidate, score_targets, share_vocabulary, write_outputs
from seqsmith.generation.phrases import Phrases
from seqsmith.generation.search import EnsembleMember
from seqsmith.networks.backbone import Backbone
from seqsmith.networks.captioner import Captioner
from seqsmith.tasks.captioning.schema import place_of, warn_unreadable
from seqsmith.tasks.captioning.settings import CaptionerSettings, CaptionSettings
from seqsmith.tasks.captioning.sources import PictureSources, VectorEncoding
from seqsmith.tasks.predictor import Options, Predictor, Record
from seqsmith.text.tokenizer import Tokenizer

# The options of the search that need no source text.
SEARCH_OPTIONS = (
    *(name for name in DECODING_OPTIONS if name not in RELATIVE_LIMIT),
    "lm",
    "lm_weight",
    "rerank",
)


def parse_decoding(settings: CaptionerSettings, options: Options, target: Tokenizer | None) -> Decoding:
    """As `Decoding.parse`, but the stored `max_length` gives way to a larger `min_length`."""
    stored, least = settings.search, options.get("min_length")
    if isinstance(least, Integral) and stored.max_length and int(least) >= stored.max_length:
        stored = stored.model_copy(update={"max_length": int(least) + stored.max_length})
    return Decoding.parse(stored, options, target)


def as_pairs(data: Dataset) -> Dataset:
    """The data with each picture's place as its "source", and any captions as its "targets"."""
    targets = data.columns.get("captions") or [[] for _ in data.lines]
    return data.with_columns(source=list(map(place_of, data["picture"])), targets=targets)


class CaptionPredictor(Predictor):
    predict_options = (*SEARCH_OPTIONS, "prefix", "require", "ban")
    model_options: ClassVar[Mapping[str, str]] = {"lm": "lm"}
    settings: CaptionSettings
    network: Captioner

    def __init__(
        self, settings: CaptionSettings, tokenizer: Tokenizer, backbone: Backbone, network: Captioner
    ) -> None:
        self.settings, self.tokenizer, self.backbone, self.network = settings, tokenizer, backbone, network

    @property
    def base_model(self) -> str | None:
        return self.backbone.name

    @property
    def shared_tokenizer(self) -> Tokenizer | None:
        """The tokenizer, unless the members of an ensemble have different ones."""
        most = self.settings.model.max_length
        members = [
            EnsembleMember(one.network, Encoding(one.tokenizer, one.tokenizer, most))
            for one, _ in self.members
        ]
        return self.tokenizer if share_vocabulary(members) else None

    def predict(self, data: Dataset, options: Options) -> list[Record]:
        """A picture that cannot be read gets an empty caption, a warning, and the cause under "error"."""
        decoding, pairs = parse_decoding(self.settings, options, self.shared_tokenizer), as_pairs(data)
        phrases = Phrases.read(pairs, options)
        errors = {row: one for row, one in enumerate(data["picture"]) if isinstance(one, InputError)}
        rows = [row for row, one in enumerate(data["picture"]) if isinstance(one, Picture)]
        found = [[candidate("", 0.0, 0.0, capped=False)] for _ in data.lines]
        if rows:
            members, failures = self.search_members(pairs.select(rows))
            errors |= {rows[at]: error for at, error in failures.items()}
            rows = [row for row in rows if row not in errors]
            written = write_outputs(members, pairs.select(rows), phrases.select(rows), decoding)
            for row, candidates in zip(rows, written, strict=True):
                found[row] = candidates
        warn_unreadable(errors[row] for row in sorted(errors))
        records = as_records(pairs["source"], found, "nbest" in options)
        for row, error in errors.items():
            records[row]["error"] = str(error)
        for record, in_collection in zip(records, data.extra.get("in_collection", ()), strict=False):
            if in_collection:  # the order within a folder or tar file is not the user's own
                fields = (
                    " ".join(record[key].splitlines()).replace("\t", " ") for key in ("input", "output")
                )
                record["formatted"] = "\t".join(fields)
        return records

    def score(self, data: Dataset, options: Options) -> list[Record]:
        pairs = as_pairs(data)
        members, errors = self.search_members(pairs)
        for error in errors.values():
            raise error
        return score_targets(members, one_target_each(pairs), options.get("batch_size"))

    def files(self) -> dict[str, bytes]:
        is_frozen = self.network.backbone is None  # a tuned one is among the network's weights
        return self.tokenizer.files("target") | self.backbone.files(with_weights=is_frozen)

    def search_members(self, pairs: Dataset) -> tuple[list[EnsembleMember], dict[int, InputError]]:
        """Each model with its own features of the pictures; and, by row, why any could not be read."""
        pictures: Sequence[Picture] = pairs["picture"]
        store = not any(one.in_memory for one in pictures)  # or a server's uploads would fill its disk
        members, errors = [], dict[int, InputError]()
        for model, weight in self.members:
            sources = PictureSources.through(model.backbone, pictures, store)
            encoding = VectorEncoding.of(model.tokenizer, self.settings.model.max_length, sources, pairs)
            members.append(EnsembleMember(model.network, encoding, weight))
            errors |= sources.failures
        return members, errors
