"""Check settings against the workflow's schema, and say what is wrong in one sentence."""

import difflib
import json
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match

from isolect.errors import IsolectError


def check_config(config: Mapping[str, Any], schema_file: Path) -> dict[str, Any]:
    """Return the settings with the schema's types, less those that were left empty."""
    schema = yaml.safe_load(schema_file.read_text(encoding="utf-8"))
    checked = _conform(dict(config), schema)
    if error := best_match(Draft202012Validator(schema).iter_errors(checked)):
        raise IsolectError(_explain(error))
    return checked


def _conform(value: Any, schema: Mapping[str, Any]) -> Any:
    """YAML reads 1e-3 as text, and `--config` leaves all that is in lists and mappings as text."""
    kind = schema.get("type")
    if kind == "object" and isinstance(value, dict):
        named, others = schema.get("properties", {}), schema.get("additionalProperties") or {}
        return {
            str(name): _conform(item, named.get(name, others))
            for name, item in value.items()
            if item is not None or not (name in named or others)
        }
    if kind == "array":
        items = value if isinstance(value, list) else [value]
        return [_conform(item, schema["items"]) for item in items]
    if kind in ("number", "integer") and type(value) in (str, int, float):
        with suppress(ValueError):
            number = float(value)  # 1 and 1.0 must give one key
            if not math.isfinite(number):
                return str(value)  # NaN would pass every bound
            return int(number) if kind == "integer" and number.is_integer() else number
    if isinstance(kind, list) and isinstance(value, str):
        with suppress(ValueError):
            return json.loads(value)
    if kind == "boolean" and isinstance(value, str):
        return {"true": True, "false": False}.get(value.lower(), value)
    return str(value) if kind == "string" and type(value) is int else value


def _explain(error: ValidationError) -> str:
    place = [part for part in error.absolute_path if isinstance(part, str)]
    schema: Any = error.schema
    if error.validator == "additionalProperties":
        known = list(schema["properties"])
        given: Any = error.instance
        name = next(name for name in given if name not in known)
        close = difflib.get_close_matches(name, known, n=1)
        cure = f"Did you mean {close[0]}?" if close else f"Use one of {', '.join(known)}."
        return f"Unknown setting {'.'.join([*place, name])}. {cure}"
    cure = f"Use {schema['description']}." if "description" in schema else "See docs/workflow.md."
    return f"Setting {'.'.join(place)}: {error.message}. {cure}"
