"""One address to bytes, within limits of size and time."""

import http.client
import time
import urllib.error
import urllib.request

from seqsmith.core.errors import SeqsmithError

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
