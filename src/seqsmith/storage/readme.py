"""Putting a model card into a folder, without touching a file that the user wrote or edited."""

import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from seqsmith.core.drafts import keep_permissions
from seqsmith.core.notices import logger
from seqsmith.storage.folder import MANIFEST, ModelFolder

README, BESIDE_README = CARD_NAMES = ("README.md", "MODEL_CARD.md")
_SEAL = "\n<!-- Written by seqsmith, which never replaces this file once you have edited it. {:08x} -->\n"
_LAST_LINE = re.compile(rb"\n<!--.*\n\Z")


def _sealed(text: bytes) -> bytes:
    return text + _SEAL.format(zlib.crc32(text)).encode()


def is_generated(content: bytes) -> bool:
    """Whether this is a card as it was written. Git on Windows changes its line endings."""
    content = content.replace(b"\r\n", b"\n")
    return content == _sealed(_LAST_LINE.sub(b"", content))


def is_users(path: Path) -> bool:
    """Whether anything but an unedited card is in this place."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            return not is_generated(path.read_bytes())
    return os.path.lexists(path)


def remove_cards(folder: ModelFolder, but: str | None = None) -> None:
    for name in CARD_NAMES:
        if name != but and not is_users(folder.path / name):
            folder.remove(name)


def place_card(folder: ModelFolder, text: str) -> None:
    """Write the card as the README, or beside it if that is the user's."""
    content = _sealed(text.encode())
    name = next((name for name in CARD_NAMES if not is_users(folder.path / name)), None)
    if name is None:
        logger.warning("%s and %s in %s are your own, so no model card is written.", *CARD_NAMES, folder.path)
    elif not folder.has(name) or folder.read(name) != content:
        folder.write(name, content)
        keep_permissions(folder.locate(MANIFEST), folder.path / name)
        with folder.writing(name):
            remove_cards(folder, but=name)
        if name != README:
            logger.warning("%s is your own and is kept, so the model card is %s.", folder.path / README, name)
