"""Match the column names that a user types with those of the table."""

import unicodedata
from collections.abc import Iterable

from klastra.tables.table import excerpt, literal_name


def resolve_names(asked: Iterable[str], names: list[str], option: str) -> list[str]:
    """The columns that the user means, or an error that starts with `option`."""
    wanted = [asked] if isinstance(asked, str) else list(map(str, asked))
    found = [match_name(name, names) for name in wanted]
    if missing := [repr(name) for name, one in zip(wanted, found, strict=True) if one is None]:
        known = listing([excerpt(name) for name in names])
        raise ValueError(
            f"{option}: there is no column {listing(missing)}; the columns are {known}"
        )
    return list(filter(None, found))


def match_name(name: str, names: list[str]) -> str | None:
    """Short of an exact match, letter case and outer spaces do not matter."""
    matches = [name] if name in names else [one for one in names if _fold(one) == _fold(name)]
    return matches[0] if len(matches) == 1 else None


def _fold(name: str) -> str:
    return literal_name(unicodedata.normalize("NFKC", name).strip().casefold())


def column_difference(
    file: str | None, names: list[str], first: str | None, first_names: list[str]
) -> str:
    """Why two files are not parts of one table."""
    extra = listing([excerpt(name) for name in names if name not in first_names])
    lacking = listing([excerpt(name) for name in first_names if name not in names])
    found = [f"{verb} {which}" for verb, which in (("has", extra), ("lacks", lacking)) if which]
    how = " and ".join(found) or "has them in another order"
    return f"{file} does not have the columns of {first}: it {how}"


def listing(items: list[str], separator: str = ", ", limit: int = 12) -> str:
    rest = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
    return separator.join(items[:limit] + rest)
