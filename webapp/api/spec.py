"""Declare a route once: its models both check its requests and describe it in OpenAPI."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from flask import Blueprint, Response, request
from pydantic import BaseModel

from reelq.base.bounded_json import require_few_values

Model = type[BaseModel]


@dataclass(frozen=True, kw_only=True)
class Operation:
    returns: Model | None = None
    status: int = 200
    query: Model | None = None
    body: Model | None = None
    # The fields that come with a `file`. The view reads them itself, as it sets the size limit.
    form: Model | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


declared: list[tuple[str, str, Callable[..., Any], Operation]] = []


def route(blueprint: Blueprint, line: str, **details: Any) -> Callable[[Callable[..., Any]], Any]:
    method, path = line.split()
    operation = Operation(**details)

    def declare(view: Callable[..., Any]) -> Any:
        @wraps(view)
        def handle(**arguments: Any) -> Response:
            if operation.query:
                arguments["query"] = operation.query.model_validate(request.args.to_dict())
            if operation.body and not (
                operation.form and request.mimetype == "multipart/form-data"
            ):
                text = require_few_values(request.get_data() or b"{}")
                arguments["body"] = operation.body.model_validate_json(text)
            reply = view(**arguments)
            if reply is None:
                return Response(status=operation.status)
            return Response(reply.model_dump_json(), operation.status, mimetype="application/json")

        declared.append((method, path, handle, operation))
        return blueprint.route(path, methods=[method])(handle)

    return declare
