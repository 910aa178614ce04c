"""The names in an exported model folder. Stored folders depend on them: add to them, and never change one."""

VERSION = 1

# The files beside the manifest, the settings and the task's own.
START, STEP, OUTPUT = "start.onnx", "step.onnx", "output.onnx"
SHORTLIST, SHORT_OUTPUT = "shortlist.onnx", "short_output.onnx"
NETWORK, NGRAM_MODEL, TABLES = "network.onnx", "ngrams.onnx", "tables.safetensors"

# How the names of the graphs' inputs and outputs begin.
CONTEXT, STATE, CACHE, NEXT = "context.", "state.", "cache.", "next."

RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own operators

_STANDARD = """
    Abs Add Cast Concat ConstantOfShape Cos CumSum Div Equal Exp Expand Gather GatherElements GatherND Gelu
    Identity LayerNormalization Less Log LogSoftmax MatMul Max Min Mul Pad QuantizeLinear Range ReduceMax
    ReduceMean ReduceSum Relu Reshape ReverseSequence Round Scan ScatterElements Shape Sigmoid Sin Slice
    Softmax Split Sqrt Sub Tanh TopK Transpose Unsqueeze Where
"""
_RUNTIME = "DecoderMaskedMultiHeadAttention MatMulIntegerToFloat MultiHeadAttention RotaryEmbedding"

# All that a graph may use, each with its domain. They only compute.
OPERATORS = dict.fromkeys(_STANDARD.split(), "") | dict.fromkeys(_RUNTIME.split(), RUNTIME_DOMAIN)
