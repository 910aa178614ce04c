"""Where a public data set is on this machine, and downloading it if it is nowhere."""

import errno
import io
import os
import time
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import filelock

from seqsmith.core.drafts import replacing
from seqsmith.core.errors import InputError, SeqsmithError
from seqsmith.core.extras import require
from seqsmith.core.notices import logger
from seqsmith.data.catalogue.sets import DataSet, ListedFile, find_data_set
from seqsmith.data.io import read_bytes
from seqsmith.storage.cache import (
    DOWNLOADS,
    PRIVATE_FILE,
    Entry,
    cache_root,
    folder_named_by,
    lock_of,
    make_private_folder,
    open_entry,
)

_GITHUB = "https://raw.githubusercontent.com"
_PACKING_BYTES = 4096  # what packing may add to a small file
_MOST_UNPACKED = 10  # an archive's content, in multiples of its data set's size
_SILENCE_SECONDS = 30.0
_TOTAL_SECONDS = 900.0
_RETRY_PAUSES = (1.0, 4.0)
_OTHER_SOURCES = "SEQSMITH_MIRROR can name another server, and SEQSMITH_DATA a folder that holds the data."


class DownloadError(SeqsmithError):
    """A data set could not be fetched. Nothing incomplete or unchecked is kept."""

    def __init__(self, url: str, cause: str) -> None:
        super().__init__(f"{url}: {cause} {_OTHER_SOURCES}")


@dataclass(frozen=True)
class Fetched:
    folder: Path
    files: dict[str, Path]  # by name in the catalogue
    downloaded: bool  # whether it took a download, or the wait for one


def fetch(name: str) -> Fetched:
    """A data set's checked files. Only those that are nowhere on this machine are downloaded."""
    data_set = find_data_set(name)
    logger.info("%s: %s. Licence: %s.", name, data_set.credit, data_set.licence)
    own_root = folder_named_by("SEQSMITH_DATA")
    own_files = {} if own_root is None else _own_files(data_set, own_root)
    if own_root is not None and len(own_files) == len(data_set.files):
        return Fetched(own_root / name, own_files, downloaded=False)

    root = cache_root()
    folder = root / DOWNLOADS / name
    try:
        incomplete = bool(_missing(data_set, folder))
        if incomplete:
            if own_root is not None and folder.resolve().is_relative_to(own_root.resolve()):
                cause = "the cache is inside SEQSMITH_DATA, which is never written to."
                raise InputError(f"{cause} Set SEQSMITH_CACHE to a folder outside it.", root)
            _fill(data_set, open_entry(folder), own_files)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = f"Free {_megabytes(data_set)}, or set" if full else "Set"
        raise SeqsmithError(
            f"{folder}: cannot store {name}: {error.strerror}. {remedy} SEQSMITH_CACHE to another folder."
        ) from None
    return Fetched(folder, {file: folder / file for file in data_set.files}, downloaded=incomplete)


def _own_files(data_set: DataSet, root: Path) -> dict[str, Path]:
    """Those of the set's files that the user's folder holds, plain or with `.gz` appended."""
    if not root.is_dir():
        logger.warning("SEQSMITH_DATA names %s, which is not a folder: using the cache.", root)
    found = {}
    for name, file in data_set.files.items():
        candidates = (root / data_set.name / f"{name}{suffix}" for suffix in ("", ".gz"))
        if path := next(filter(Path.is_file, candidates), None):
            if not file.matches(read_bytes(path)):
                cause = "this is not the published file (its SHA-256 differs)."
                raise InputError(f"{cause} Restore it, or unset SEQSMITH_DATA to download it.", path)
            found[name] = path
    return found


def _missing(data_set: DataSet, folder: Path) -> list[str]:
    """The files that are absent or damaged."""
    return [
        name
        for name, file in data_set.files.items()
        if not ((folder / name).is_file() and file.matches((folder / name).read_bytes()))
    ]


def _fill(data_set: DataSet, entry: Entry, own_files: dict[str, Path]) -> None:
    folder = entry.path
    lock = filelock.FileLock(lock_of(folder), mode=PRIVATE_FILE)
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        logger.info("Waiting for another download of %s.", data_set.name)
        lock.acquire()
    try:
        for name in own_files:
            _store(folder / name, read_bytes(own_files[name]))
        if missing := _missing(data_set, folder):
            logger.info("Downloading %s (%s) to %s.", data_set.name, _megabytes(data_set), folder)
            for name, content in download_files(data_set, missing):
                _store(folder / name, content)
    finally:
        lock.release()


def _store(path: Path, content: bytes) -> None:
    make_private_folder(path.parent)
    with replacing(path, PRIVATE_FILE) as file:
        file.write(content)


def _megabytes(data_set: DataSet) -> str:
    return f"{max(data_set.size / 1e6, 0.1):.1f} MB"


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


def download(url: str, most_bytes: int) -> bytes:
    """The content at `url`. A broken connection or a busy server is tried again."""
    from pooch import HTTPDownloader

    pauses = list(_RETRY_PAUSES)
    while True:
        try:
            HTTPDownloader(timeout=_SILENCE_SECONDS)(url, content := _Bounded(url, most_bytes), None)
            return content.getvalue()
        except OSError as error:
            cause, may_pass = _explain(error)
            if not (pauses and may_pass):
                raise DownloadError(url, cause) from None
            time.sleep(pauses.pop(0))


class _Bounded(io.BytesIO):
    """What a download writes to. It stops one that is too large or too slow."""

    def __init__(self, url: str, most_bytes: int) -> None:
        self._url, self._most_bytes, self._deadline = url, most_bytes, time.monotonic() + _TOTAL_SECONDS

    def write(self, chunk: Any) -> int:
        if self.tell() + len(chunk) > self._most_bytes:
            cause = f"this is not the expected file: it is over {self._most_bytes:,} bytes."
            raise DownloadError(self._url, cause)
        if time.monotonic() > self._deadline:
            raise TimeoutError("timed out")
        return super().write(chunk)


def _explain(error: OSError) -> tuple[str, bool]:
    """The cause with its remedy, and whether another try may succeed. The errors are those of `requests`."""
    status = getattr(getattr(error, "response", None), "status_code", 0)
    if status == 404:
        return "the server has no such file (404). If it has moved, a newer seqsmith may know where.", False
    if status >= 400:
        return f"the server answered {status}. Try again later.", status == 429 or status >= 500
    if "timed out" in str(error):
        return "the download timed out. Check the network and try again.", False
    if "Connection broken" in str(error) or "Connection aborted" in str(error):
        return "the connection broke off. Check the network and try again.", True
    kind = type(error).__name__
    return f"cannot reach the server ({kind}). Check the network and any proxy, and try again.", False
