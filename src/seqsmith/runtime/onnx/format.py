"""The names in an exported model folder. Stored folders depend on them: add to them, and never change one."""

VERSION = 2  # in which steps have axes for `[batch, beam]`, and caches are part of the state

# The files beside the manifest, the settings and the task's own.
START, STEP, OUTPUT = "start.onnx", "step.onnx", "output.onnx"
SHORTLIST, SHORT_OUTPUT = "shortlist.onnx", "short_output.onnx"
NETWORK, NGRAM_MODEL, TABLES = "network.onnx", "ngrams.onnx", "tables.safetensors"

# How the names of the graphs' inputs and outputs begin.
CONTEXT, STATE, CACHE, NEXT = "context.", "state.", "cache.", "next."

# The operators beyond the standard ones that a graph may use: ONNX Runtime's own, in exports of version 1.
RUNTIME_DOMAIN = "com.microsoft"
RUNTIME_OPERATORS = (
    "DecoderMaskedMultiHeadAttention",
    "MatMulIntegerToFloat",
    "MultiHeadAttention",
    "RotaryEmbedding",
)
