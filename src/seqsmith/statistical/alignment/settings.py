"""The settings of word alignment."""

from typing import Literal

from pydantic import Field, PositiveInt

from seqsmith.core.settings import Settings, SettingsTree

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
        default=0.45, ge=0.05, lt=1, description="The mean posterior that a link needs under posterior."
    )
    iterations: int = Field(default=5, ge=1, description="Rounds of EM with the method's own model.")
    ibm1_iterations: int = Field(
        default=3, ge=0, description="Rounds of IBM 1 that start ibm2, hmm and joint."
    )
    null_probability: float | None = Field(
        default=None, ge=0.001, lt=1, description="The prior of having no link. Default: 0.2; diagonal 0.08."
    )
    lowercase: bool = Field(default=True, description="Whether words that differ only in case are one word.")
    sparse_prior: float = Field(
        default=0.1,
        ge=0,
        le=100,
        description="Not for joint: the Dirichlet prior of translations; 0 is plain EM.",
    )
    stems: tuple[PositiveInt, ...] = Field(
        default=(3, 5), description="For joint: the lengths of the prefixes that rare words learn from."
    )
    backoff: float = Field(
        default=3.0, ge=0.001, le=1e6, description="For joint: how many links a word's prefix counts for."
    )
    spelling: float = Field(
        default=30.0,
        ge=0,
        le=1e6,
        description="For joint: how much equal spelling raises a translation's prior.",
    )

    @property
    def chosen_symmetrisation(self) -> Symmetrisation:
        return self.symmetrisation or ("posterior" if self.method == "joint" else "grow-diag-final-and")

    @property
    def trains_by_agreement(self) -> bool:
        """Whether the two directions share their counts (Liang et al. 2006)."""
        return self.method == "joint"

    @property
    def null_prior(self) -> float:
        return self.null_probability or (0.08 if self.method == "diagonal" else 0.2)

    def idle(self) -> dict[str, str]:
        """Return the settings that have no effect beside the others, each with where it does apply."""
        idle = {}
        if self.chosen_symmetrisation != "posterior":
            idle["threshold"] = "the symmetrisation posterior"
        if self.method in ("ibm1", "diagonal"):
            idle["ibm1_iterations"] = "the methods ibm2, hmm and joint"
        if self.trains_by_agreement:
            return idle | {"sparse_prior": "methods other than joint"}
        return idle | dict.fromkeys(("stems", "backoff", "spelling"), "the method joint")

    def complete(self) -> SettingsTree:
        """Return all the settings, with the defaults that depend on the method filled in."""
        chosen = {"symmetrisation": self.chosen_symmetrisation, "null_probability": self.null_prior}
        return self.model_dump(mode="json") | chosen
