"""The base of every stored or compared value."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @classmethod
    def build_all(cls) -> None:
        """Build every subclass's validator now, as a server does before it forks.

        Otherwise each is built on first use, so that a command pays only for the few that it needs.
        """
        for record in cls.__subclasses__():
            record.model_rebuild()
            record.build_all()

    def but(self, **changes: Any) -> Self:
        """A copy with these fields changed. scripts/mypy_records.py lets mypy check them."""
        return self.model_copy(update=changes)


class Options(Record):
    """A record of user input, in which an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def example(**body: Any) -> ConfigDict:
    """For a model's `model_config`: the request that the API's docs offer to send."""
    return ConfigDict(json_schema_extra={"example": body})
