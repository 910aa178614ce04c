"""Named architectures: each is a set of settings over the shared encoders and decoders."""

from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree, merge


def _both(**settings: object) -> SettingsTree:
    return {"encoder": dict(settings), "decoder": dict(settings)}


# These leave the sizes to be fitted to the data and the budget.
FAMILIES: dict[str, SettingsTree] = {
    "transformer": _both(name="transformer"),
    "lstm": _both(name="recurrent", cell="lstm"),
    "gru": _both(name="recurrent", cell="gru"),
    "rnn": _both(name="recurrent", cell="rnn"),
    "sutskever": {
        "encoder": {"name": "recurrent", "cell": "lstm", "bidirectional": False, "reverse": True},
        "decoder": {"name": "recurrent", "cell": "lstm", "attention": "none", "initial_state": "final"},
    },
    "bahdanau": {
        "encoder": {"name": "recurrent", "cell": "gru-reset-first"},
        "decoder": {
            "name": "recurrent",
            "cell": "gru-reset-first",
            "attention": "additive",
            "wiring": "bahdanau",
            "initial_state": "first",
        },
    },
    "cnn": {"encoder": {"name": "cnn"}, "decoder": {"name": "recurrent", "cell": "lstm"}},
    "convs2s": _both(name="convs2s"),
    "tcn": _both(name="tcn"),
    "bytenet": _both(name="bytenet"),
    "feedforward": {"encoder": {"name": "cnn"}, "decoder": {"name": "feedforward"}},
    "convcap": {"encoder": {"name": "convs2s"}, "decoder": {"name": "convcap"}},
}


def _full_size(family: str, width: int, dropout: float, *settings: SettingsTree) -> SettingsTree:
    return merge(FAMILIES[family], {"model": {"width": width, "dropout": dropout}}, *settings)


_FIRST_TRANSFORMER = _both(layers=6, norm="post", positions="sinusoidal")
_UNTIED = {"model.tie_output": False}

# The networks at their papers' sizes. The training recipe is still chosen for the data.
PAPERS: dict[str, SettingsTree] = {
    "transformer-paper": _full_size(
        "transformer", 512, 0.1, _FIRST_TRANSFORMER, _both(heads=8, feed_forward=2048)
    ),
    "transformer-big-paper": _full_size(
        "transformer", 1024, 0.3, _FIRST_TRANSFORMER, _both(heads=16, feed_forward=4096)
    ),
    "sutskever-paper": _full_size("sutskever", 1000, 0.0, _UNTIED, _both(layers=4, skip=False)),
    "bahdanau-paper": _full_size(
        "bahdanau", 620, 0.0, _UNTIED, _both(layers=1, hidden=1000), {"decoder.attention_width": 1000}
    ),
    "convs2s-paper": _full_size(
        "convs2s",
        512,
        0.2,
        _UNTIED,
        _both(layers=15, channels=[512] * 10 + [768] * 3 + [2048] * 2, kernel_widths=[3] * 13 + [1] * 2),
    ),
    "tcn-paper": _full_size("tcn", 600, 0.45, _both(layers=4)),
    "bytenet-paper": _full_size(
        "bytenet",
        800,
        0.0,
        _UNTIED,
        _both(layers=30),
        {"encoder.unfold_ratio": 1.2, "source.tokens": "character", "target.tokens": "character"},
    ),
}

ARCHITECTURES = Registry[SettingsTree]("architecture", FAMILIES | PAPERS)
