"""What `inspect` shows of a language model: its probabilities for each token or frame, and its attention."""

from dataclasses import replace
from typing import Any

import numpy as np

from seqsmith.data.formats.frames import FRAMES, format_frames, parse_frames, require_channels
from seqsmith.data.formats.lines import PROMPTS
from seqsmith.data.reader import read
from seqsmith.data.windows import frame_inputs
from seqsmith.generation.stepper import on_host
from seqsmith.kernels.packed import Layout
from seqsmith.networks.language_model import LanguageModel, LanguageStepper
from seqsmith.networks.tracing import Calls, attention_views, trace
from seqsmith.pages.views import Bars, Findings, Matrix, Views
from seqsmith.tasks.lm.generating import PromptTokenizer
from seqsmith.tasks.lm.predictor import FramePredictor, TextPredictor
from seqsmith.tasks.views import (
    START_NAME,
    given_text,
    likeliest,
    probabilities_after,
    refuse_long,
    token_choices,
    token_names,
)

_NEXT_TOKENS = 10


def text_views(predictor: TextPredictor, example: Any) -> tuple[Findings, Calls]:
    text, tokenizer = given_text(example), predictor.tokenizer
    ids, _ = PromptTokenizer(tokenizer).encode(text)
    refuse_long(len(ids))
    stepper = predictor.stepper(np.zeros((1, 0), np.int64))
    choices = token_choices(stepper, tokenizer, ids, "Input tokens")
    following = probabilities_after(stepper, ids[-1], len(ids))
    best = likeliest(following, _NEXT_TOKENS)
    views: Views = {
        "tokens": choices,
        "next": Bars(
            title="The next token", labels=token_names(tokenizer, best), values=following[best].tolist()
        ),
    }
    calls: Calls = {}
    if predictor.has_module:
        inputs = np.array([predictor.first_input, *ids])
        inner, calls = _attention(predictor.network, inputs, choices.tokens)
        views |= inner
    (record,) = predictor.predict(read([text], PROMPTS), {})
    return Findings(text, record["output"], views), calls


def frame_views(predictor: FramePredictor, example: Any) -> tuple[Findings, Calls]:
    """`example` is an array with a frame in each row, or frames as text."""
    channels = predictor.channels
    given = parse_frames(example, channels) if isinstance(example, str) else np.asarray(example)
    data = require_channels(read([given], FRAMES), channels).select([0])
    (frames,) = data["frames"]
    refuse_long(len(frames), unit="frames")
    inputs = frame_inputs(frames)
    stepper = LanguageStepper(predictor.network, inputs[None, :1])
    log_odds = np.stack([on_host(stepper.step(fed[None, None], at))[0, 0] for at, fed in enumerate(inputs)])
    names = [str(number) for number in range(1, len(frames) + 1)]
    roll = Matrix(
        title="Frames",
        note="The probability that each channel is on, given the frames before. Dots mark those that were.",
        rows=[str(channel) for channel in range(channels)],
        columns=[*names, "⟨next⟩"],
        row_label="channel",
        column_label="frame",
        weights=((1 + np.tanh(log_odds / 2)) / 2).T[None, None],
        marks=[(channel, frame) for frame, channel in np.argwhere(frames).tolist()],
    )
    views, calls = _attention(predictor.network, inputs, names)
    (record,) = predictor.predict(data, {})
    text = format_frames(frames)
    return Findings(text, record["output"], {"frames": roll, **views}, record["formatted"]), calls


def _attention(network: LanguageModel, inputs: np.ndarray, names: list[str]) -> tuple[Views, Calls]:
    """Views of the network's attention over `inputs`; without recurrence, over its last window."""
    kept = slice(-network.window if network.zero_state(1) is None else None, None)
    _, calls = trace(network, network.tensor(inputs[kept]), Layout([len(inputs[kept])], network.device))
    views = attention_views(calls, (), [START_NAME, *names][kept], [*names, "⟨next⟩"][kept])
    if len(inputs[kept]) < len(inputs):
        cut = f"The model's window holds only the last {network.window} tokens."
        views = {name: replace(view, note=f"{view.note} {cut}") for name, view in views.items()}
    return views, calls
