"""Tells when two texts are one word typed in two ways."""

import contextlib
import unicodedata
from collections.abc import Iterable


def folded(text: str) -> str:
    """Without regard to case, spacing, Unicode's forms or a final full stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).removesuffix(".")


def repaired(text: str) -> str:
    """Folders of format 2 may hold UTF-8 that was read as Windows-1252."""
    with contextlib.suppress(UnicodeError):
        return text.encode("cp1252").decode()
    return text


def respelt(texts: Iterable[str], known: Iterable[str]) -> list[str]:
    """Each text as `known` spells it, if it is there in any form."""
    exact = dict.fromkeys(known)
    loose = {folded(form): text for text in exact for form in (repaired(text), text)}
    return [text if text in exact else loose.get(folded(text), text) for text in texts]
