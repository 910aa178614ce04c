"""Translating an uploaded document. It stays in memory, and its parts take turns with other requests."""

import asyncio
import base64
import json
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic import Field

from seqsmith.core.errors import InputError
from seqsmith.core.notices import held_notices, logger
from seqsmith.core.threads import Abandoned
from seqsmith.documents.document import Source
from seqsmith.documents.translating import translate_source
from seqsmith.serve.batching import Answer, Batcher, Busy
from seqsmith.serve.limits import Limits
from seqsmith.serve.messages import without_flags
from seqsmith.serve.schema import ForModel
from seqsmith.serve.served import Served, from_base64
from seqsmith.tasks.predictor import Record

_DOCUMENTS_AT_ONCE = 2  # others wait, unparsed
_MOST_UNPACKED = 4  # times the largest body
_LINES = "application/x-ndjson"

Event = dict[str, Any]


class DocumentRequest(ForModel):
    name: Annotated[str, Field(max_length=255, description="The file's name. Its extension is the format.")]
    content: Annotated[str, Field(description="The file's content in Base64.")]
    language: Annotated[str | None, Field(max_length=35, description="The translation's code.")] = None


def add_document_route(
    app: FastAPI, choose: Callable[[str | None], Served], batcher: Batcher, limits: Limits
) -> None:
    threads = ThreadPoolExecutor(_DOCUMENTS_AT_ONCE, "seqsmith-document")

    @app.post(
        "/document",
        operation_id="document",
        response_class=StreamingResponse,
        responses={200: {"content": {_LINES: {}}}},
    )
    async def document(request: DocumentRequest) -> StreamingResponse:
        """A document's translation, as JSON Lines.

        Each line but the last has the share that is `done`. The last has the `content` in Base64, the
        numbers of `translated` and `untranslated` segments, and `warnings`; or the `detail` of a failure.
        """
        model = choose(request.model)
        if not model.description.documents:
            raise InputError(f"{model.name} does not translate documents.")
        events = _Translation(model, request, batcher, limits).events(threads)
        first = await anext(events)  # so that a document that cannot be read gets a refusal's status
        return StreamingResponse(_lines(first, events), media_type=_LINES)


async def _lines(first: Event, others: AsyncIterator[Event]) -> AsyncIterator[str]:
    yield f"{json.dumps(first)}\n"
    try:
        async for event in others:
            yield f"{json.dumps(event)}\n"
    except (InputError, Busy) as error:
        yield f"{json.dumps({'detail': without_flags(str(error))})}\n"


class _Translation:
    """One document. A thread of its own reads and writes it, and queues its texts for the model."""

    def __init__(self, model: Served, request: DocumentRequest, batcher: Batcher, limits: Limits) -> None:
        self._model, self._request, self._batcher, self._limits = model, request, batcher, limits
        self._loop, self._is_abandoned = asyncio.get_running_loop(), False
        self._shares = asyncio.Queue[float | None]()  # None follows the last

    async def events(self, threads: ThreadPoolExecutor) -> AsyncIterator[Event]:
        result = self._loop.run_in_executor(threads, self._translate)
        result.add_done_callback(lambda _: self._shares.put_nowait(None))
        try:
            while (share := await self._shares.get()) is not None:
                yield {"done": round(share, 4)}
            yield result.result()
        finally:
            self._is_abandoned = True
            result.cancel()

    def _translate(self) -> Event:
        request, most = self._request, _MOST_UNPACKED * self._limits.body_bytes
        source = Source(request.name, from_base64(request.content, "document"), None, request.language, most)
        try:
            with held_notices() as notices:
                content, counts = translate_source(self._records, source, self._report, self._limits.inputs)
        except InputError as error:  # its file and line are the client's own
            raise InputError(str(error)) from None
        warnings = [without_flags(text) for level, text in notices if level >= logging.WARNING]
        return {"content": base64.b64encode(content).decode(), **counts, "warnings": warnings}

    def _report(self, share: float) -> None:
        self._loop.call_soon_threadsafe(self._shares.put_nowait, share)

    def _records(self, texts: list[str]) -> list[Record]:
        if self._is_abandoned:
            raise Abandoned
        most = self._limits.characters
        asked = [text if len(text) <= most else "" for text in texts]
        answer = asyncio.run_coroutine_threadsafe(self._predict(asked), self._loop).result()
        for warning in answer.warnings:
            logger.warning("%s", warning)
        refusal = {"error": f"it is over the limit of {most:,} characters."}
        return [
            one if len(text) <= most else refusal for text, one in zip(texts, answer.outputs, strict=True)
        ]

    async def _predict(self, texts: list[str]) -> Answer:
        """They take one place in the queue, since only one part of a document waits at a time."""
        return await self._batcher.submit(lambda _: self._model.predict(texts, True, {}), [texts], None)
