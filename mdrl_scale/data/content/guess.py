"""Which columns hold texts or images. Asked only of rows that have nothing else to learn from."""

import os
import re
from collections.abc import Iterable
from typing import Any

from mdrl_scale.config.backbone import Kind
from mdrl_scale.data.formats.folder_files import ENDINGS

# Two words, or letters of a script that may need no spaces. An identifier has neither.
_WORDY = re.compile(r"[^\W\d]\S*\s+\S*[^\W\d]|[^\W\d\x00-\u024f]{2}")
_SIGNATURE = re.compile(rb"(?s)\xff\xd8\xff|\x89PNG|GIF8|BM.{4}\0|II\*\0|MM\0\*|.{8}(WEBP|avif)")
_LEAST_SHARE = 0.3


def guess_kind(sample: Iterable[Any]) -> Kind | None:
    present = (one for one in sample if not isinstance(one, float | None))
    values = [one for one in present if not isinstance(one, str) or one.strip()]
    for kind, test in ("image", is_image), ("text", _is_text):
        if values and sum(map(test, values)) >= _LEAST_SHARE * len(values):
            return kind  # type: ignore[return-value]
    return None


def is_image(value: Any) -> bool:
    if isinstance(value, dict):
        return is_image(value.get("bytes") or value.get("path"))
    if isinstance(value, bytes):
        return bool(_SIGNATURE.match(value))
    if isinstance(value, str | os.PathLike):
        return str(value).strip().lower().endswith(ENDINGS)
    return hasattr(value, "getexif")  # Pillow's


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and bool(_WORDY.search(value[:1000]))
