"""A mypy plugin that checks the names and types of the fields given to `Record.but`."""

from collections.abc import Callable

from mypy.nodes import ARG_NAMED_OPT
from mypy.plugin import MethodSigContext, Plugin
from mypy.types import FunctionLike, Instance, TypeVarType, get_proper_type

RECORD = "reelq.base.record.Record"


def _signature_of_but(call: MethodSigContext) -> FunctionLike:
    record = get_proper_type(call.type)
    if isinstance(record, TypeVarType):
        record = get_proper_type(record.upper_bound)
    if not (isinstance(record, Instance) and record.type.has_base(RECORD)):
        return call.default_signature
    fields = {
        name: record.type[name].type
        for base in record.type.mro
        for name in base.metadata.get("pydantic-mypy-metadata", {}).get("fields", {})
    }
    return call.default_signature.copy_modified(
        arg_names=list(fields),
        arg_types=list(fields.values()),
        arg_kinds=[ARG_NAMED_OPT] * len(fields),
    )


class Records(Plugin):
    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], FunctionLike] | None:
        return _signature_of_but if fullname.endswith(".but") else None


def plugin(_version: str) -> type[Plugin]:
    return Records
