"""The OpenAPI document, from the routes as they are declared."""

import re
from typing import Any

from pydantic.json_schema import JsonSchemaMode, models_json_schema

from reelq.base.record import Record
from reelq.workflow.output import Error
from webapp.api.spec import Model, Operation, declared

Json = dict[str, Any]


class Problem(Record):
    error: Error


def document(title: str, description: str) -> Json:
    modes: dict[str, JsonSchemaMode] = {"body": "validation", "returns": "serialization"}
    models = [(getattr(op, part), mode) for *_, op in declared for part, mode in modes.items()]
    models = [(Problem, "serialization"), *(pair for pair in models if pair[0])]
    refs, shared = models_json_schema(models, ref_template="#/components/schemas/{model}")

    def content(model: Model, mode: JsonSchemaMode) -> Json:
        return {"application/json": {"schema": refs[model, mode]}}

    paths: dict[str, Json] = {}
    for method, path, view, op in declared:
        summary, _, more = (view.__doc__ or "").partition("\n")
        success = {"content": content(op.returns, "serialization")} if op.returns else {}
        bodies = (content(op.body, "validation") if op.body else {}) | _form(op.form)
        paths.setdefault(path.replace("<", "{").replace(">", "}"), {})[method.lower()] = {
            "operationId": view.__name__,
            "summary": summary,
            "description": " ".join(more.split()),
            "parameters": _parameters(path, op),
            **({"requestBody": {"required": True, "content": bodies}} if bodies else {}),
            **({"security": []} if hasattr(view, "is_public") else {}),
            "responses": {
                str(op.status): {"description": "Done", **success},
                "default": {
                    "description": "An error",
                    "content": content(Problem, "serialization"),
                },
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": title, "description": description, "version": "1"},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": shared["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _fields(model: Model) -> Json:
    """Outside JSON, a field is left out where it would be null."""
    schema = model.model_json_schema(ref_template="#/components/schemas/{model}")
    for described in schema["properties"].values():
        if described.get("default", "") is None:
            del described["default"]
            described |= described.pop("anyOf")[0]
    return schema


def _form(model: Model | None) -> Json:
    if not model:
        return {}
    schema = _fields(model)
    as_text = {"type": "string", "description": "JSON, or a profile's name."}
    fields = {
        name: as_text if name in ("profile", "metadata") else s
        for name, s in schema["properties"].items()
    }
    return {
        "multipart/form-data": {
            "schema": {
                "type": "object",
                "required": ["file", *schema.get("required", [])],
                "properties": {"file": {"type": "string", "format": "binary"}, **fields},
            }
        }
    }


def _parameters(path: str, op: Operation) -> list[Json]:
    text = {"type": "string"}
    query = _fields(op.query)["properties"] if op.query else {}
    return [
        *(
            {"name": n, "in": "path", "required": True, "schema": text}
            for n in re.findall("<(.+?)>", path)
        ),
        *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
        *(
            {"name": n, "in": "header", "description": d, "schema": text}
            for n, d in op.headers.items()
        ),
    ]
