"""Turn the export of a Label Studio project into the sheets that its reviews would have been."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable

import pyarrow as pa

from mdrl_scale.errors import InputError
from mdrl_scale.labels.exports.review_fields import FIELDS
from mdrl_scale.labels.reading.conflicts import CORRECTIONS
from mdrl_scale.labels.reviews.sheets import COLUMNS, Sheet


def in_passes(sheet: Sheet) -> list[Sheet]:
    """Split a sheet so that no part has a row twice. A correction comes after what it corrects.

    The tasks of several reviews may be in one project, and a later one may ask about a row again.
    """
    questions = [question for question, _ in sheet.lines]
    seen, passes = Counter[str](), defaultdict[int, list[int]](list)
    for line in sorted(range(len(questions)), key=lambda n: questions[n][1] in CORRECTIONS):
        passes[seen[questions[line][0]]].append(line)
        seen[questions[line][0]] += 1
    return [sheet.take(sorted(lines)) for lines in passes.values()]


def left_out(sheet: Sheet, undrawn: Iterable[str | None], origin: object) -> list[Sheet]:
    """Return blank lines for the questions that the cells `undrawn` list, and the sheet lacks.

    They tell a run which rows the audit does not speak for.
    """
    asked, sheets = {question for question, _ in sheet.lines}, []
    for cell in filter(None, dict.fromkeys(undrawn)):
        try:
            lines = [{"id": a, "reason": b, "fingerprint": c} for a, b, c in json.loads(cell)]
            cells = pa.Table.from_pylist(lines, pa.schema(dict.fromkeys(COLUMNS, pa.string())))
        except (ValueError, TypeError):
            raise InputError(
                f"{origin}: a cell of {FIELDS['undrawn']} was cut or edited. Export the project "
                "again, and use the file as it is."
            ) from None
        blank = Sheet.of_written(sheet.who, cells)
        if missing := [n for n, (one, _) in enumerate(blank.lines) if one not in asked]:
            sheets.append(blank.take(missing))
    return sheets
