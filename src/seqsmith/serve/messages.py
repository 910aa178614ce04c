"""Messages that were written for the command line, as a client should get them."""

import re

_FLAG = r"(?<![\w'\"-])--[a-z]"
_ENCODING = re.compile(r"Name the file's encoding with --encoding.*")
_OTHER_REMEDY = re.compile(rf", or [\w ]*{_FLAG}[^.]*(?=\.\Z)")
_ONLY_REMEDY = re.compile(rf"(?<=\.) [A-Z][\w ,]*{_FLAG}[^.]*\.\Z")


def without_flags(message: str) -> str:
    """A client has no command line, so a closing remedy that needs a flag is left out."""
    return _ONLY_REMEDY.sub("", _OTHER_REMEDY.sub("", _ENCODING.sub("Save the file as UTF-8.", message)))
