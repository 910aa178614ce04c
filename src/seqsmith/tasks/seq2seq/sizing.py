from dataclasses import dataclass


@dataclass
class Corpus:
    pairs: int
    source_lengths: object
    target_lengths: object
    target_symbols: int


def stack_shape(width, stack):
    width = stack.get("width", width)
    return {"width": width, "heads": max(1, width // 32), "feed_forward": 3 * width}


def subwords(characters, side, training, device):
    return 4000


def recipe(corpus, settings, request, device, fine_tuning):
    width = request.get("model", {}).get("width", 128)
    dropout = request.get("model", {}).get("dropout", 0.0)
    return {
        "model": {"width": width, "dropout": dropout},
        "encoder": {**stack_shape(width, {}), "layers": 3, "dropout": dropout},
        "decoder": {**stack_shape(width, {}), "layers": 2, "dropout": dropout},
        "training": {
            "batch_tokens": 1000,
            "learning_rate": 0.008,
            "patience": None if settings.training.has_budget else 4,
        },
    }
