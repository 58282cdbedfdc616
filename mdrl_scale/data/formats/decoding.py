"""Choose the encoding of a user's text file. Every reader of text asks here."""

import codecs
from contextlib import suppress

from mdrl_scale.errors import InputError

WESTERN = "cp1252"
_UNICODE = ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16's, with which it starts
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def checked_encoding(name: str | None) -> str | None:
    """Return Python's own name for the value of `data.encoding`, and refuse an unknown one."""
    try:
        "text".encode(name or "utf-8")  # `lookup` alone also accepts codecs such as base64
    except LookupError:
        raise InputError(f"data.encoding: there is no encoding {name!r}.") from None
    return codecs.lookup(name).name if name else None


def encoding_of(sample: bytes, named: str | None) -> str:
    """Return the encoding that the byte-order mark shows, or the `named` one, or chardet's guess.

    The mark comes first, so that `review.csv` can be read beside data in another encoding.
    """
    # chardet ignores a mark if any later byte is invalid, and would then garble the whole file.
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if sample.startswith(mark):
            return encoding
    if named not in (None, "utf-16"):  # that name leaves the byte order open
        return named
    import chardet

    # A table has too few letters to tell code pages apart. Of 48 small Windows-1252 tables, chardet
    # misread 24 with all of them allowed, and none with these (charset-normalizer: 28 and 5).
    allowed = _UNICODE if named else (*_UNICODE, WESTERN)
    guess = chardet.detect(
        sample,
        max_bytes=len(sample),
        compat_names=False,
        include_encodings=allowed,
        no_match_encoding=None,
    )
    return guess["encoding"] or ("utf-16-le" if named else WESTERN)


def western_note(origin: object) -> str:
    """Return the note for a guess of Windows-1252, which other code pages also pass for."""
    return f"Read {origin} as Windows-1252. If letters look wrong, set data.encoding."


def decode_document(data: bytes, origin: str, encoding: str | None, notes: list[str]) -> str:
    """Return the text of one of a folder's files, and add any note on its encoding to `notes`."""
    named = checked_encoding(encoding)
    if not named and b"\0" not in data:  # chardet would add 0.09 ms to each short UTF-8 file
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    encoding = encoding_of(data, named)
    is_guess = not named and not data.startswith(tuple(_BYTE_ORDER_MARKS))
    if is_guess and encoding == WESTERN and (note := western_note("some text files")) not in notes:
        notes.append(note)
    try:
        # One stray byte among thousands of texts is not worth a refusal.
        return data.decode(encoding, "replace" if is_guess else "strict").removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{origin}: the text is not {encoding} ({error.reason}). Save the file as UTF-8 with "
            "a byte-order mark."
        ) from None
