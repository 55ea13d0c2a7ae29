"""Immutable pydantic base classes for the values that reelq stores or compares."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def build_all(cls) -> None:
        """Build every subclass's pydantic validator now. A server calls this before it forks.

        By default, each validator is built only on first use, so that CLI commands start quickly.
        """
        for record in cls.__subclasses__():
            record.model_rebuild()
            record.build_all()

    def but(self, **changes: Any) -> Self:
        """A copy with the given fields changed.

        The plugin scripts/mypy_records.py makes mypy check the names and types of `changes`.
        """
        return self.model_copy(update=changes)


class Options(Record):
    """A record of user input, in which an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def example(**body: Any) -> ConfigDict:
    """A pydantic `model_config` that makes `body` the model's example request in the API docs."""
    return ConfigDict(json_schema_extra={"example": body})
