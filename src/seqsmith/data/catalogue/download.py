"""From what a data set's repository holds to the checked content of its files."""

from __future__ import annotations

import http.client
import io
import os
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING
from urllib.parse import quote, urlsplit

from seqsmith.core.errors import InputError, SeqsmithError
from seqsmith.core.extras import require

if TYPE_CHECKING:
    from seqsmith.data.catalogue.sets import DataSet, ListedFile

_SILENCE_SECONDS = 30.0
_TOTAL_SECONDS = 900.0
_RETRY_PAUSES = (1.0, 4.0)
_CHUNK_BYTES = 1 << 16
_OTHER_SOURCES = "SEQSMITH_MIRROR can name another server, and SEQSMITH_DATA a folder that holds the data."


class DownloadError(SeqsmithError):
    """A data set could not be fetched. Nothing incomplete or unchecked is kept."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url}: {cause} {_OTHER_SOURCES}")


def download(url: str, most_bytes: int) -> bytes:
    """The content at `url`. A broken connection or a busy server is tried again."""
    pauses = list(_RETRY_PAUSES)
    while True:
        try:
            return _receive(url, most_bytes)
        except (OSError, http.client.HTTPException) as error:
            if not pauses or not _may_pass(error):
                raise DownloadError(url, _explain(error)) from None
            time.sleep(pauses.pop(0))


def _receive(url: str, most_bytes: int) -> bytes:
    deadline = time.monotonic() + _TOTAL_SECONDS
    content = bytearray()
    with urllib.request.urlopen(url, timeout=_SILENCE_SECONDS) as response:
        while chunk := response.read1(_CHUNK_BYTES):
            content += chunk
            if len(content) > most_bytes:
                raise DownloadError(url, f"this is not the expected file: it is over {most_bytes:,} bytes.")
            if time.monotonic() > deadline:
                raise TimeoutError
        if response.length:  # announced, but never sent
            raise http.client.IncompleteRead(b"", response.length)
    return bytes(content)


def _may_pass(error: Exception) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        return error.code == 429 or error.code >= 500
    return isinstance(getattr(error, "reason", error), ConnectionResetError | http.client.IncompleteRead)


def _explain(error: Exception) -> str:
    if isinstance(error, urllib.error.HTTPError):
        if error.code == 404:
            return "the server has no such file (404). If it has moved, a newer seqsmith may know where."
        return f"the server answered {error.code} ({error.reason}). Try again later."
    reason = getattr(error, "reason", error) if isinstance(error, urllib.error.URLError) else error
    if isinstance(reason, TimeoutError):
        return "the download timed out. Check the network and try again."
    if isinstance(reason, ConnectionResetError | http.client.IncompleteRead):
        return "the connection broke off. Check the network and try again."
    detail = getattr(reason, "strerror", None) or reason
    return f"cannot reach the server ({detail}). Check the network and any proxy, and try again."


_GITHUB = "https://raw.githubusercontent.com"
_PACKING_BYTES = 4096  # what packing may add to a small file
_MOST_UNPACKED = 10  # an archive's content, in multiples of its data set's size


def download_files(data_set: DataSet, names: list[str]) -> Iterator[tuple[str, bytes]]:
    """These files, one by one, each with the hash that the catalogue gives."""
    root = f"{_server()}/{data_set.repository}/{data_set.commit}/"
    archives: dict[str, Mapping[str, bytes]] = {}
    for name in names:
        file = data_set.files[name]
        url = root + quote(file.origin, safe="/{}")
        if file.parts:
            content = _download_parts(url, file)
        elif url.endswith(".7z"):
            if url not in archives:
                archives[url] = _download_archive(url, data_set)
            content = archives[url].get(name, b"")
        elif url.endswith(".gz"):
            content = _gunzip(download(url, file.size + _PACKING_BYTES), file.size)
        else:
            content = download(url, file.size)
        if not file.matches(content):
            cause = (
                f"this does not give the expected {name} (its SHA-256 differs), so it was discarded. "
                "Try again, and check that no proxy or login page answers in the server's place."
            )
            raise DownloadError(url, cause)
        yield name, content


def _server() -> str:
    server = os.environ.get("SEQSMITH_MIRROR") or _GITHUB
    try:
        address = urlsplit(server)
        usable = address.scheme in ("http", "https") and bool(address.hostname) and address.port != 0
    except ValueError:
        usable = False
    if not usable or not server.isascii():
        raise InputError(f"SEQSMITH_MIRROR must be an http:// or https:// address (given {server!r})")
    return server.rstrip("/")


def _download_parts(url: str, file: ListedFile) -> bytes:
    joined = bytearray()
    for part in file.parts:
        content = download(url.replace("{part}", part), max(0, file.size - len(joined)))
        joined += content.strip() + b"\n\n"
    return bytes(joined)


def _gunzip(packed: bytes, most_bytes: int) -> bytes:
    """Empty if `packed` is not gzip, which the hash then shows."""
    try:
        return zlib.decompressobj(wbits=31).decompress(packed, most_bytes)
    except zlib.error:
        return b""


def _download_archive(url: str, data_set: DataSet) -> dict[str, bytes]:
    """The set's files in a 7z archive. Members are unpacked in memory and known by hash, never by path."""
    py7zr = require("py7zr", data_set.name)
    from py7zr.io import BytesIOFactory

    packed = download(url, data_set.size + _PACKING_BYTES)
    unpacked = BytesIOFactory(data_set.size)
    try:
        with py7zr.SevenZipFile(io.BytesIO(packed)) as archive:
            if sum(member.uncompressed for member in archive.list()) <= _MOST_UNPACKED * data_set.size:
                archive.extractall(factory=unpacked)
    except Exception:  # py7zr passes on whatever its decompressors raise
        raise DownloadError(url, "this is not a readable 7z archive. Try again.") from None
    found: dict[str, bytes] = {}
    for member in unpacked.products.values():
        member.seek(0)
        content = member.read()
        found |= {name: content for name, file in data_set.files.items() if file.matches(content)}
    return found
