"""The routes of LibreTranslate, through which existing clients and translators' tools use a model."""

import json
import re
from collections.abc import Awaitable, Callable, Hashable, Iterable
from functools import partial
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException
from starlette.formparsers import MultiPartException, MultiPartParser

from seqsmith.core.errors import InputError
from seqsmith.documents import FORMATS
from seqsmith.documents.document import Source
from seqsmith.documents.translating import translate_segments
from seqsmith.serve.access import Access
from seqsmith.serve.batching import Answer
from seqsmith.serve.guard import JSON, media_type
from seqsmith.serve.languages import AUTO, Translators, detection, likeliest_first
from seqsmith.serve.limits import Limits
from seqsmith.serve.served import Served

Work = Callable[[list[Any]], list[Any]]
Submit = Callable[[Request, Work, list[Any], Hashable | None], Awaitable[Answer]]

_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")  # without the spaces around it
_TAG = re.compile(r"<[^<>]*>")
_OTHER_FIELDS = 16  # that a form may have beside its texts
_Code = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,35}$")]


class _Translation(BaseModel):
    """Clients send fields that only some servers know, such as `alternatives`, so others are ignored."""

    q: str | list[str]
    source: _Code
    target: _Code
    format: Literal["text", "html", "", None] = "text"


class _Detection(BaseModel):
    q: str


def add_libretranslate(
    app: FastAPI, models: Iterable[Served], submit: Submit, limits: Limits, access: Access
) -> None:
    translators = Translators(models)

    async def parse(request: Request, form: type[BaseModel]) -> Any:
        fields = await _fields(request, limits.inputs + _OTHER_FIELDS)
        if not access.admits(request.headers, fields.get("api_key")):
            raise HTTPException(403, "Invalid API key")
        try:
            parsed: Any = form.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = "missing" if fault["type"] == "missing" else "wrong"
            raise InputError(f"Invalid request: {cause} {fault['loc'][0]} parameter") from None
        texts = _listed(parsed.q)
        if not 1 <= len(texts) <= limits.inputs:
            raise InputError(f"send 1 to {limits.inputs:,} texts, not {len(texts):,}.")
        if (longest := max(map(len, texts))) > limits.characters:
            raise InputError(f"a text has {longest:,} characters, over the limit of {limits.characters:,}.")
        return parsed

    @app.get("/languages", operation_id="languages")
    async def languages() -> Response:
        """LibreTranslate's list of languages. Each is named by its code."""
        targets = translators.targets()
        return _answer([{"code": code, "name": code, "targets": own} for code, own in targets.items()])

    @app.get("/frontend/settings", operation_id="frontend_settings")
    async def settings() -> Response:
        """What LibreTranslate's clients ask first, such as whether they need a key."""
        targets = [code for codes in translators.targets().values() for code in codes]
        usual = {"source": AUTO, "target": "en" if "en" in targets or not targets else targets[0]}
        return _answer(
            {
                "language": {side: {"code": code, "name": code} for side, code in usual.items()},
                "charLimit": limits.characters,
                "supportedFilesFormat": [],
                **dict.fromkeys(("apiKeys", "keyRequired"), access.key is not None),
                **dict.fromkeys(("filesTranslation", "suggestions"), False),
            }
        )

    @app.post("/translate", operation_id="translate", openapi_extra=_body(_Translation))
    async def translate(request: Request) -> Response:
        """As in LibreTranslate. The fields, and any `api_key`, can also come as a form."""
        asked = await parse(request, _Translation)
        texts, candidates = _listed(asked.q), translators.between(asked.source, asked.target)
        method = _translate_html if asked.format == "html" else _translate_lines
        shown = [_TAG.sub(" ", text) for text in texts]
        chosen = [likeliest_first(candidates, text)[0] for text in shown]
        outputs: dict[int, str] = {}
        for model in dict.fromkeys(chosen):
            own = {at: text for at, text in enumerate(texts) if chosen[at] is model}
            done = await submit(request, partial(method, model), list(own.values()), (model.name, method))
            outputs.update(zip(own, done.outputs, strict=True))
        answer: dict[str, list[Any]] = {"translatedText": [outputs[at] for at in range(len(texts))]}
        if asked.source == AUTO:
            answer["detectedLanguage"] = list(map(detection, chosen, shown))
        return _answer(answer if isinstance(asked.q, list) else {key: one[0] for key, one in answer.items()})

    @app.post("/detect", operation_id="detect", openapi_extra=_body(_Detection))
    async def detect(request: Request) -> Response:
        """Which of the translators' source languages a text is in, the likeliest first."""
        text = (await parse(request, _Detection)).q
        found: dict[tuple[str, ...], dict[str, Any]] = {}
        for model in likeliest_first(translators.all(), text):
            found.setdefault(model.languages[:1], detection(model, text))
        return _answer(list(found.values()))


def _body(form: type[BaseModel]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {JSON: {"schema": form.model_json_schema()}}}}


def _answer(content: Any) -> Response:
    return Response(json.dumps(content), media_type=JSON)


def _listed(texts: str | list[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else texts


async def _fields(request: Request, most: int) -> dict[str, Any]:
    """Those of the body, over those of the query. A form's field that is repeated is a list."""
    kind = media_type(request.headers)
    try:
        pairs: list[tuple[str, Any]] = _form(request.scope["query_string"], most)
        if kind == JSON:
            return dict(pairs) | json.loads(await request.body())
        if kind == "multipart/form-data":
            parser = MultiPartParser(request.headers, request.stream(), max_files=0, max_fields=most)
            pairs = (await parser.parse()).multi_items() or pairs
        else:
            pairs = _form(await request.body(), most) or pairs
    except (ValueError, TypeError, RecursionError, MultiPartException):
        cause = f"send a JSON object, or a form of at most {most} fields, in UTF-8."
        raise InputError(f"Invalid request: {cause}") from None
    texts = [value for name, value in pairs if name == "q"]
    return dict(request.query_params) | dict(pairs) | ({"q": texts} if texts[1:] else {})


def _form(content: bytes, most: int) -> list[tuple[str, str]]:
    """Starlette's own parser would garble the unescaped UTF-8 that `curl -d` sends."""
    return parse_qsl(content.decode(), keep_blank_values=True, errors="strict", max_num_fields=most)


def _translate_lines(model: Served, texts: list[str]) -> list[str]:
    """Each line is translated on its own, and the breaks and spaces between lines stay."""
    lines = [line for text in texts for line in _LINE.findall(text)]
    outputs = iter(model.predict(lines, False, {}) if lines else ())
    return [_LINE.sub(lambda _: next(outputs), text) for text in texts]


def _translate_html(model: Served, texts: list[str]) -> list[str]:
    documents = [FORMATS["html"](Source("q", text.encode(errors="replace"), "utf-8")) for text in texts]
    segments = [segment for document in documents for segment in document.segments]
    for cause in translate_segments(partial(model.predict, details=True, options={}), segments).values():
        raise InputError(cause)
    return [document.write().decode() for document in documents]
