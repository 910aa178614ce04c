"""Named architectures: each is a set of settings over the shared encoders and decoders."""

from seqsmith.core.registry import Registry
from seqsmith.core.settings import SettingsTree


def _attentional(cell: str) -> SettingsTree:
    return {
        "encoder": {"name": "recurrent", "cell": cell},
        "decoder": {"name": "recurrent", "cell": cell},
    }


ARCHITECTURES = Registry[SettingsTree](
    "architecture",
    {
        "transformer": {"encoder": {"name": "transformer"}, "decoder": {"name": "transformer"}},
        "lstm": _attentional("lstm"),
        "gru": _attentional("gru"),
        "rnn": _attentional("rnn"),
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
    },
)
