"""Translating whole documents with any function from texts to records.

A format's module reads a file into a `Document`: its segments of text, and a way to write the file again with
their translations. Only those places are rewritten, so everything else stays byte for byte.
"""

from collections.abc import Callable

from seqsmith.core.registry import Registry
from seqsmith.documents.document import Document, Source

# By name, which is the usual extension.
FORMATS = Registry[Callable[[Source], Document]](
    "document_format",
    {
        "txt": "seqsmith.documents.plain:read",
        "md": "seqsmith.documents.markdown:read",
        "html": "seqsmith.documents.html:read",
        "docx": "seqsmith.documents.docx:read",
        "po": "seqsmith.documents.po:read",
        "xliff": "seqsmith.documents.xliff:read",
        "srt": "seqsmith.documents.subtitles:read_srt",
        "vtt": "seqsmith.documents.subtitles:read_webvtt",
    },
)
OTHER_EXTENSIONS = {
    "text": "txt",
    "markdown": "md",
    "htm": "html",
    "xhtml": "html",
    "pot": "po",
    "xlf": "xliff",
}
