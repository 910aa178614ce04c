"""The requests and answers, from which the OpenAPI description is made."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

_Phrases = Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=8)]


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Options(_Request):
    """The options of `predict` that name no file, within bounds that keep one request's work small."""

    beam: int | None = Field(None, ge=1, le=64)
    nbest: int | None = Field(None, ge=1, le=16)
    length_penalty: float | None = None
    min_length: int | None = Field(None, ge=1, le=1024)
    max_length: int | None = Field(None, ge=1, le=1024)
    no_repeat_ngram: int | None = Field(None, ge=0, le=64)
    sample: bool | None = None
    temperature: float | None = None
    top_k: int | None = Field(None, ge=1, le=2**31)
    top_p: float | None = None
    seed: int | None = Field(None, ge=0, lt=2**64)
    threshold: float | None = None
    prefix: str | None = Field(None, max_length=1000)
    require: _Phrases | None = None
    ban: _Phrases | None = None
    split: bool | None = None
    protect: bool | None = None
    recase: bool | None = None
    output_format: str | None = Field(None, max_length=20)


class Question(_Request):
    story: str | list[str]
    question: str


Input = Annotated[
    str | list[str] | Question | dict[str, str | int | float | bool | None],
    Field(
        description="A text; for a picture or a video, the file's content in Base64. "
        "A tagger also takes a list of words, a qa model a story with a question, "
        "and a model of a table's columns an object with their names."
    ),
]


class ForModel(_Request):
    model: str | None = Field(None, description="A name from /models. Needed if there are several.")


class PredictRequest(ForModel):
    inputs: list[Input] = Field(examples=[["Ein Hund rennt."]], fail_fast=True)
    options: Options = Field(default_factory=lambda: Options.model_validate({}))
    details: bool = Field(False, description="Give the records of `seqsmith predict --json`.")


class InspectRequest(ForModel):
    input: Input


class Predicted(BaseModel):
    model: str
    outputs: list[Any] = Field(description="What `Model.predict` gives for each input.")
    warnings: list[str] = Field(description="For example, that an input was cut.")


class Inspected(BaseModel):
    model: str
    views: dict[str, dict[str, Any]] = Field(description="By name, as in `Inspection.data`.")


class Description(BaseModel):
    name: str
    task: str
    input: Literal["text", "story", "frames", "picture", "video"]
    inspectable: bool
    documents: list[str] = Field(description="The extensions of the documents that it translates.")


class Catalogue(BaseModel):
    models: list[Description]
    limits: dict[str, int]


class Health(BaseModel):
    status: Literal["ok"]


class Refusal(BaseModel):
    detail: str
