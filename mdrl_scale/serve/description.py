"""The OpenAPI description of the server, with the columns of the model that it now holds."""

import pyarrow as pa
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from mdrl_scale import __version__
from mdrl_scale.data.formats.cells import is_list
from mdrl_scale.serve.held import HeldRun
from mdrl_scale.serve.predict_route import PREDICT
from mdrl_scale.store import Bundle

_REFUSALS = {
    "400": "The request is not JSON.",
    "401": "The token is missing or wrong.",
    "413": "The request has too many bytes or rows.",
    "422": "A row cannot be read. `detail` names the row and the column.",
    "503": "Too many requests are waiting.",
}
_TYPES = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "number": pa.types.is_floating,
}


def describe(app: FastAPI, held: HeldRun) -> Bundle:
    described = get_openapi(title=app.title, version=__version__, routes=app.routes)
    described["paths"][PREDICT] = {"post": _predict(held)}
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    described.setdefault("components", {})["securitySchemes"] = schemes
    return described | {"security": [{"token": []}]}


def _predict(held: HeldRun) -> Bundle:
    predicting, limits = held.predicting, held.config.serve
    featuriser, an_id = predicting.model.featuriser, {"type": ["number", "string"]}
    row = _object(featuriser.record_schema)
    if id_name := held.config.data.id or featuriser.id_name:
        row["properties"] = {id_name: an_id} | row["properties"]
    columns = {one.name: _schema(one.type) for one in predicting.columns or ()} | {"id": an_id}
    rows = {"type": "array", "items": row, "maxItems": limits.max_rows}
    predictions = {"type": "array", "items": _object(columns)}
    refusal = _content({"detail": {"type": "string"}})
    return {
        "operationId": "predict",
        "summary": "Label rows, as task=predict does.",
        "description": f"A request may have {limits.max_bytes:,} bytes.",
        "requestBody": {"required": True, **_content({"rows": rows})},
        "responses": {
            "200": {"description": "One for each row.", **_content({"predictions": predictions})},
            **{status: {"description": why, **refusal} for status, why in _REFUSALS.items()},
        },
    }


def _schema(kind: pa.DataType) -> Bundle:
    if is_list(kind):
        return {"type": "array", "items": _schema(kind.value_type)}
    return {"type": next((name for name, test in _TYPES.items() if test(kind)), "string")}


def _object(properties: Bundle) -> Bundle:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _content(properties: Bundle) -> Bundle:
    return {"content": {"application/json": {"schema": _object(properties)}}}
