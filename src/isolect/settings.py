"""Settings that pydantic checks, with errors that name the cure."""

import difflib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import fields
from functools import wraps
from typing import Annotated, Any, dataclass_transform

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from isolect.errors import IsolectError


def _as_number(value: Any) -> Any:
    """YAML reads 1e3 as text, and Python takes True for 1."""
    if isinstance(value, bool):
        raise ValueError("use a number")
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def matching(pattern: str, description: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"use {description}")
        return text

    return AfterValidator(check)


Whole = Annotated[int, Field(ge=0), BeforeValidator(_as_number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_as_number)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_as_number)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(_as_number)]
Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), BeforeValidator(_as_number)]


def suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]}?" if close else f"Use one of {', '.join(known)}."


@contextmanager
def explained(known: Collection[str]) -> Iterator[None]:
    """Turn pydantic's report into one sentence. `known` are the names that settings may have."""
    try:
        yield
    except ValidationError as report:
        error = report.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), IsolectError):
            raise cause from None
        place = ".".join(part for part in error["loc"] if isinstance(part, str) and part != "[key]")
        if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            cure = suggestion(str(error["loc"][-1]), known)
            raise IsolectError(f"Unknown setting {place}. {cure}") from None
        if error["type"] == "missing":
            raise IsolectError(f"The setting {place} is missing. Add it.") from None
        wanted = error["msg"].removeprefix("Value error, ").replace("Input should be", "use")
        raise IsolectError(f"{place}={error['input']!r}: {wanted}.") from None


@dataclass_transform(kw_only_default=True, frozen_default=True)
def checked[T](cls: type[T]) -> type[T]:
    """A frozen dataclass whose annotations are enforced. Other checks go in __post_init__."""
    made: Any = dataclass(cls, frozen=True, kw_only=True, config=ConfigDict(extra="forbid"))
    validate = made.__init__

    @wraps(validate)
    def initialise(self: T, **values: Any) -> None:
        with explained([field.name for field in fields(made)]):
            validate(self, **values)

    made.__init__ = initialise
    return made
