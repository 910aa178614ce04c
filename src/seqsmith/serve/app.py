"""The routes of the service."""

import asyncio
import json
import math
from collections.abc import Coroutine, Hashable, Mapping
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from seqsmith import __version__
from seqsmith.api.model import Model
from seqsmith.core.errors import InputError
from seqsmith.pages.views import Matrix, View
from seqsmith.serve import schema
from seqsmith.serve.access import OPEN, Access
from seqsmith.serve.batching import Answer, Batcher, Busy
from seqsmith.serve.documents import add_document_route
from seqsmith.serve.guard import Guard, refusal
from seqsmith.serve.libretranslate import Work, add_libretranslate
from seqsmith.serve.limits import Limits
from seqsmith.serve.messages import without_flags
from seqsmith.serve.page import add_page
from seqsmith.serve.served import Served

_MOST_WEIGHTS = 300_000  # in one view


def json_response(content: dict[str, Any]) -> Response:
    """An infinite score becomes null. Escapes keep a lone surrogate from failing the answer."""
    return Response(json.dumps(_plain(content), separators=(",", ":")), media_type="application/json")


def view_data(view: View) -> dict[str, Any]:
    """Large attention is averaged over heads, and then over layers. The client has its own picture."""
    for axis, name in ((1, "heads"), (0, "layers")):
        if isinstance(view, Matrix) and view.weights.size > _MOST_WEIGHTS and view.weights.shape[axis] > 1:
            mean = view.weights.mean(axis, keepdims=True)
            view = replace(view, weights=mean, note=f"{view.note} This is the mean of the {name}.")
    return {key: value for key, value in view.data().items() if key != "pixels"}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own) for own in value]
    if isinstance(value, np.ndarray):
        return np.nan_to_num(value.astype(np.float64)).round(4).tolist()
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": schema.Refusal, "description": cause}
    for status, cause in {
        401: "The service has a key, and the request lacks it.",
        404: "No model has that name.",
        413: "The body is too large.",
        415: "The body is not declared as JSON.",
        422: "An input or an option is wrong, or over a limit.",
        503: "The queue is full.",
    }.items()
}


def create_app(
    models: Mapping[str, Model], limits: Limits, local_only: bool = True, access: Access = OPEN
) -> FastAPI:
    served, batcher = {name: Served(name, model) for name, model in models.items()}, Batcher(limits.queue)
    description = (
        f"A request holds at most {limits.body_bytes:,} bytes and {limits.inputs:,} inputs, and a text "
        f"at most {limits.characters:,} characters. At most {limits.queue:,} inputs wait."
    )
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(
        title="seqsmith", version=__version__, description=description, docs_url=None, redoc_url=None
    )
    app.add_middleware(Guard, limits=limits, local_only=local_only, access=access)
    for kind in (RequestValidationError, HTTPException, InputError, Busy, Exception):
        app.add_exception_handler(kind, _refuse)
    add_page(app)

    def choose(name: str | None) -> Served:
        if name is None and len(served) == 1:
            return next(iter(served.values()))
        if name not in served:
            cause = "name the model" if name is None else f"there is no model {name[:100]!r}"
            raise HTTPException(422 if name is None else 404, f"{cause}. Choose from: {', '.join(served)}.")
        return served[name]

    def read(model: Served, given: Any, number: int = 1) -> Any:
        try:
            return model.read(given, limits.characters)
        except InputError as error:
            raise InputError(f"input {number}: {error.cause}") from None

    async def submit(connection: Request, work: Work, inputs: list[Any], group: Hashable | None) -> Answer:
        return await _while_connected(connection, batcher.submit(work, inputs, group))

    @app.get("/health", operation_id="health")
    async def health() -> schema.Health:
        """Answers at once, even while the models are busy."""
        return schema.Health(status="ok")

    @app.get("/models", operation_id="models")
    async def list_models() -> schema.Catalogue:
        """The models, and the limits on requests."""
        return schema.Catalogue(
            models=[model.description for model in served.values()], limits=asdict(limits)
        )

    @app.post("/predict", operation_id="predict", response_model=schema.Predicted, responses=_REFUSALS)
    async def predict(request: schema.PredictRequest, connection: Request) -> Response:
        """An output for each input. Concurrent requests share batches."""
        model, options = choose(request.model), request.options.model_dump(exclude_none=True)
        if not 1 <= len(request.inputs) <= limits.inputs:
            raise InputError(f"send 1 to {limits.inputs:,} inputs, not {len(request.inputs):,}.")
        inputs = [read(model, given, number) for number, given in enumerate(request.inputs, 1)]
        # What a seed draws depends on the other inputs of the call, and videos gain nothing from a batch.
        is_alone = "seed" in options or model.kind == "video"
        group = None if is_alone else (model.name, request.details, repr(options))
        work = partial(model.predict, details=request.details, options=options)
        answer = await submit(connection, work, inputs, group)
        return json_response({"model": model.name, **answer._asdict()})

    @app.post("/inspect", operation_id="inspect", response_model=schema.Inspected, responses=_REFUSALS)
    async def inspect(request: schema.InspectRequest, connection: Request) -> Response:
        """Attention, probabilities and the like, for one input."""
        model = choose(request.model)
        if not model.description.inspectable:
            raise InputError(f"{model.name} can only predict.")

        def work(inputs: list[Any]) -> list[Response]:
            views = {name: view_data(view) for name, view in model.inspect(inputs[0]).items()}
            return [json_response({"model": model.name, "views": views})]

        inputs = [read(model, request.input)]
        return (await submit(connection, work, inputs, None)).outputs[0]

    add_document_route(app, choose, batcher, limits)
    add_libretranslate(app, served.values(), submit, limits, access)
    return app


async def _while_connected(connection: Request, job: Coroutine[Any, Any, Answer]) -> Answer:
    """The job's answer. It is cancelled if the client leaves, which is the only message after the body."""
    answering, leaving = asyncio.create_task(job), asyncio.ensure_future(connection.receive())
    try:
        await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not answering.done():
            raise HTTPException(499, "the client has left.")
        return answering.result()
    finally:
        answering.cancel()
        leaving.cancel()


async def _refuse(request: Request, error: Exception) -> Response:
    response = refusal(request.scope["path"], *_cause(error))
    response.headers.update(getattr(error, "headers", None) or {})
    return response


def _cause(error: Exception) -> tuple[int, str]:
    """A status and a message, which never repeats a whole input or names a path on the server."""
    if isinstance(error, HTTPException) and error.status_code == 400:  # FastAPI's own words give no cause
        return 400, "the body cannot be read. Send JSON in UTF-8, without deep nesting."
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, _first_fault(error)
    if isinstance(error, InputError):
        return 422, without_flags(error.cause)
    if isinstance(error, Busy):
        return 503, str(error)
    return 500, "the server failed on this request. Its log says where."


def _first_fault(error: RequestValidationError) -> str:
    fault = error.errors()[0]
    place = [str(part)[:50] for part in fault["loc"][1:]]
    if fault["type"] == "json_invalid":
        return f"the body is not valid JSON, from character {place[0]}."
    if not place:
        return "the body must be a JSON object, as /openapi.json describes."
    if fault["type"] == "extra_forbidden" and place[0] in schema.Options.model_fields:
        return f"'{place[0]}' is an option, and belongs in the \"options\" of /predict."
    if fault["type"] == "extra_forbidden" and place[1:] and place[0] == "options":
        return f"'{place[1]}' is not an option here. Choose from: {', '.join(schema.Options.model_fields)}."
    if place[:1] == ["input"] or (place[:1] == ["inputs"] and len(place) > 1):
        number = int(place[1]) + 1 if place[0] == "inputs" else 1
        return f"input {number}: send a string, a list of words, or an object of texts."
    return f"{'.'.join(place)}: {fault['msg']}."
