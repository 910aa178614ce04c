"""Making sure that a graph from a stranger only computes.

ONNX can name other files for its weights, and some operators load code. So a graph may hold only the fields
that exporting writes, and operators that only compute: the standard ones, and four of ONNX Runtime's. This
reads the wire format itself, because running an export must not need the `onnx` package.
"""

from seqsmith.runtime.onnx.format import RUNTIME_DOMAIN, RUNTIME_OPERATORS

# The fields of each message in onnx.proto that may occur, with the kind of message in any that needs a look.
_FIELDS: dict[str, dict[int, str | None]] = {
    "model": {1: None, 2: None, 7: "graph", 8: None},
    "graph": {1: "node", 2: None, 5: "tensor", 11: None, 12: None},
    "node": {1: None, 2: None, 4: "operator", 5: "attribute", 7: "domain"},
    "attribute": {
        1: None,
        2: None,
        3: None,
        4: None,
        5: "tensor",
        6: "graph",
        7: None,
        8: None,
        9: None,
        20: None,
    },
    "tensor": {1: None, 2: None, 8: None, 9: None},
}
_EXTERNAL_DATA = (13, 14)
_VARINT, _DELIMITED, _FLOAT = 0, 2, 5


def check_graph(content: bytes) -> None:
    """Raises ValueError with the reason."""
    try:
        _check(content, 0, len(content), "model")
    except IndexError:
        raise ValueError("it ends too soon") from None


def _check(content: bytes, at: int, end: int, message: str) -> None:
    names = {"operator": "", "domain": ""}  # of a node
    while at < end:
        key, at = _varint(content, at)
        number, wire = divmod(key, 8)
        if message == "tensor" and number in _EXTERNAL_DATA:
            raise ValueError("it takes weights from another file")
        if number not in _FIELDS[message] or wire not in (_VARINT, _DELIMITED, _FLOAT):
            raise ValueError("it holds parts that seqsmith does not write")
        size, start = (4, at) if wire == _FLOAT else _varint(content, at)
        at = start if wire == _VARINT else start + size
        if at > end:
            raise IndexError
        if (inner := _FIELDS[message][number]) in _FIELDS:
            _check(content, start, at, inner)
        elif inner:
            names[inner] = content[start:at].decode()
    if names["domain"] and (names["domain"] != RUNTIME_DOMAIN or names["operator"] not in RUNTIME_OPERATORS):
        name = f"{names['domain']}.{names['operator']}"[:80]
        raise ValueError(f"it uses the operator {name!r}, which seqsmith does not write")


def _varint(content: bytes, at: int) -> tuple[int, int]:
    """The number, and the place after it."""
    number = 0
    for shift in range(0, 70, 7):
        byte, at = content[at], at + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("it is not an ONNX graph")
