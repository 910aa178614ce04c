"""How a word is spelled in a Moses table, where bars separate fields and white space separates words."""

import html
import re

_RESERVED = re.compile(r"[|\s\ufeff]")
_ENTITY = re.compile(r"&(?:amp|lt|gt|apos|quot|#\d{1,5});")


def escape(word: str) -> str:
    return _RESERVED.sub(lambda found: f"&#{ord(found[0])};", word)


def unescape(word: str) -> str:
    """Also undoes what Moses' own tokenizer escapes."""

    def character(found: re.Match[str]) -> str:
        code = int(found[0][2:-1]) if found[0][1] == "#" else None
        return html.unescape(found[0]) if code is None else found[0] if 0xD800 <= code < 0xE000 else chr(code)

    return _ENTITY.sub(character, word)
