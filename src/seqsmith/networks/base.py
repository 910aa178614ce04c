"""The base of the networks that a model folder holds, and what they declare to the exporter."""

from typing import Any, ClassVar, Literal

from numpy.typing import NDArray
from torch import nn

Graphs = Literal["translator", "language_model", "tagger", "classifier", "memory_network"]


class Network(nn.Module):
    """A whole network. Unless a subclass says otherwise, it cannot be exported."""

    graphs: ClassVar[Graphs | None] = None  # the set of ONNX graphs that `export/onnx` traces
    takes_shortlist: ClassVar[bool] = False
    ctranslate2_stacks: ClassVar[tuple[str, ...]] = ()  # by attribute; none if CTranslate2 lacks its head

    def exported_tables(self) -> dict[str, NDArray]:
        """The arrays that an ONNX export stores beside its graphs."""
        return {}

    def exported_facts(self) -> dict[str, Any]:
        """What an export's manifest must say, because its settings do not tell without PyTorch."""
        return {}

    def ctranslate2_obstacle(self) -> str | None:
        """Why CTranslate2 cannot run it, whatever its stacks are."""
        return None
