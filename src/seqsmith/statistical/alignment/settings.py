"""What can be chosen about word alignment."""

from typing import Literal

from pydantic import Field

from seqsmith.core.settings import Settings

Method = Literal["joint", "hmm", "diagonal", "ibm2", "ibm1"]
Symmetrisation = Literal[
    "posterior",
    "grow-diag-final-and",
    "grow-diag-final",
    "grow-diag",
    "intersection",
    "union",
    "forward",
    "reverse",
]


class AlignmentSettings(Settings):
    """How words are aligned."""

    method: Method = Field(default="joint", description="The model. joint is the most accurate.")
    symmetrisation: Symmetrisation | None = Field(
        default=None,
        description="How the directions are joined. Default: posterior for joint, else grow-diag-final-and.",
    )
    threshold: float = Field(
        default=0.4, ge=0.05, lt=1, description="The mean posterior that a link needs under posterior."
    )
    iterations: int = Field(default=5, ge=1, description="Rounds of EM with the method's own model.")
    ibm1_iterations: int = Field(
        default=3, ge=0, description="Rounds of IBM 1 that start ibm2, hmm and joint."
    )
    null_probability: float = Field(default=0.08, gt=0, lt=1, description="The prior of an unlinked word.")
    lowercase: bool = Field(default=True, description="Whether words that differ only in case are one word.")

    @property
    def joining(self) -> Symmetrisation:
        return self.symmetrisation or ("posterior" if self.method == "joint" else "grow-diag-final-and")
