"""Results as JSON and as frames."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from typing import Any

import numpy as np
import polars as pl


@dataclass(frozen=True)
class PlainData:
    def to_json(self, ascii_only: bool = False) -> str:
        return json.dumps(_finite(asdict(self)), indent=2, ensure_ascii=ascii_only) + "\n"


def as_frame(kind: type, records: Iterable[Any]) -> pl.DataFrame:
    """The columns are there even if no record is."""
    names = [field.name for field in fields(kind)]
    return pl.DataFrame([asdict(record) for record in records], names, infer_schema_length=None)


def plain_parameter(value: Any) -> Any:
    """`value` as JSON can hold it. Infinity is spelt out, since null would read as None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain_parameter(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_parameter(item) for item in value]
    if isinstance(value, str | int | None) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return getattr(value, "__name__", str(value))


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity: both become null."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
