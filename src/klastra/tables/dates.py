"""Turn text into dates as people write them: 2024-03-15, 15/03/2024 14:30, Mar 15, 2024."""

import re

import polars as pl

DATE_ORDERS = ("dmy", "mdy", "ymd")
DATETIME = pl.Datetime("us")

# English, then German, French and Spanish.
_MONTH_NAMES = (
    "january jan januar jänner janvier janv enero ene",
    "february feb februar février févr febrero",
    "march mar märz mär mrz mars marzo",
    "april apr avril avr abril abr",
    "may mai mayo",
    "june jun juni juin junio",
    "july jul juli juillet juil julio",
    "august aug août agosto ago",
    "september sep sept septembre septiembre",
    "october oct oktober okt octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember dez décembre déc diciembre dic",
)
_MONTHS = {name: str(n) for n, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
_PART = r"[0-9]{1,4}|\p{L}{3,10}"
_GAP = r"(?:st|nd|rd|th)?(?: of | de |[-/., ]{1,2})"
_DATE = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
    rf"(?P<first>{_PART})(?P<gap>{_GAP})(?P<second>{_PART})(?:{_GAP}(?P<third>[0-9]{{1,4}})\.?)?"
    r"(?:(?:t|,? +(?:at )?)(?P<hour>[0-9]{1,2}):(?P<minute>[0-5][0-9])"
    r"(?::(?P<seconds>[0-5][0-9](?:[.,][0-9]+)?))? ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hour>[0-9]{2}):?(?P<zone_minute>[0-9]{2})?)?)?$"
)
_PLAIN = re.compile(
    r"(\d{4}(?P<iso>[-/.])\d\d?[-/.]\d\d?|\d\d?(?P<gap>[-/.])\d\d?[-/.]\d{4})"
    r"((?P<time>[T ])\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>\.\d+)?)?"
    r"((?P<utc>Z)|(?P<zone>[-+]\d\d:\d\d))?)?"
)
_ENDINGS = {"seconds": ":%S", "fraction": "%.f", "utc": "Z", "zone": "%:z"}
# Excel's rule for two-digit years: 29 is 2029, and 30 is 1930.
_CENTURY_PIVOT = 30
_EXCEL_DAYS_BEFORE_1970 = 25_569
_MICROSECONDS_PER_DAY = 86_400e6
SECONDS_OF_CALENDAR = (-62_135_596_800, 253_402_300_799)
"""From 1970 to the start of the year 1, and to the end of 9999."""
TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}


def as_moments(dates: pl.Series) -> pl.Series:
    """In UTC. One beyond Python's calendar, as a database's infinity is, goes to the end of it."""
    ticks, (first, last) = dates.to_physical().cast(pl.Int64), SECONDS_OF_CALENDAR
    if isinstance(dates.dtype, pl.Datetime):
        rate = TICKS_PER_SECOND[dates.dtype.time_unit]
    else:
        ticks, rate = ticks * 86_400, 1
    if rate > 10**6:
        return (ticks // (rate // 10**6)).cast(DATETIME)
    return (ticks.clip(first * rate, last * rate) * (10**6 // rate)).cast(DATETIME)


def parse_dates(text: pl.Series, order: str) -> pl.Series:
    """The dates in tidy text, with null for a cell that holds none. Zones become UTC.

    `order` concerns only the cells that do not show their own, by a month's name or a leading year.
    """
    plain = _parse_like_first(text, order)
    rest = text.filter(plain.is_null() & text.str.contains("[0-9]{2}")).unique()
    if rest.is_empty():
        return plain
    dates = _parts(rest).select(_day(order) + _time_of_day()).to_series()
    others = text.replace_strict(rest, dates, default=None, return_dtype=DATETIME)
    return as_moments(plain.fill_null(others))


def looks_like_date(text: pl.Series) -> pl.Series:
    """Which cells of tidy text are dates, with either the day or the month first."""
    return parse_dates(text, "dmy").is_not_null() | parse_dates(text, "mdy").is_not_null()


def possible_orders(text: pl.Series) -> list[str]:
    """The orders under which most cells are dates; none if every cell shows its own."""
    days = text.str.replace(r"[T ][0-9]+:.*", "").unique()  # far fewer than there are moments
    pattern = r"^(?:\p{L}+\.?,? )?(\d{1,2}[-/. ]+\d{1,2}[-/. ]+\d{2,4})"
    unsure = days.str.extract(pattern).drop_nulls().unique()
    if unsure.is_empty():
        return []
    parts = _parts(unsure)
    counts = {order: parts.select(_day(order).count()).item() for order in DATE_ORDERS}
    # By custom a short year comes first only between dashes, and points follow the day.
    if not (parts["gap"] == "-").all():
        del counts["ymd"]
    orders = [order for order, count in counts.items() if count == max(counts.values())]
    return orders[:1] if parts["gap"].str.starts_with(".").all() else orders


def parse_date_numbers(text: pl.Series) -> pl.Series:
    """Dates that pass for numbers: 20240315, or a spreadsheet's count of days such as 45366."""

    def only(pattern: str) -> pl.Series:
        return text.str.extract(rf"^\s*({pattern})(?:[.,]0)?\s*$")

    compact = only(r"[12]\d{7}").str.to_datetime("%Y%m%d", time_unit="us", strict=False)
    days = only(r"\d{5}(?:[.,]\d+)?").str.replace(",", ".").cast(pl.Float64, strict=False)
    counted = ((days - _EXCEL_DAYS_BEFORE_1970) * _MICROSECONDS_PER_DAY).round().cast(pl.Int64)
    return compact.fill_null(counted.cast(DATETIME))


def _parse_like_first(text: pl.Series, order: str) -> pl.Series:
    """A short cut, many times faster, for the cells that have the first one's plain layout."""
    found = _PLAIN.fullmatch(str(text.drop_nulls().first()))
    if not found or (order == "ymd" and not found["iso"]):
        return pl.Series(text.name, dtype=DATETIME).clear(len(text))
    letters = "Ymd" if found["iso"] else order.replace("y", "Y")
    layout = (found["iso"] or found["gap"]).join(f"%{letter}" for letter in letters)
    if found["time"]:
        layout += f"{found['time']}%H:%M"
    layout += "".join(directive for part, directive in _ENDINGS.items() if found[part])
    dates = as_moments(text.str.to_datetime(layout, time_unit="us", strict=False))
    # %Y would take the 24 of 1/2/24 for the year 24.
    return dates.set((dates.dt.year() < 1000).fill_null(False), None)


def _parts(text: pl.Series) -> pl.DataFrame:
    folded = text.str.to_lowercase().str.replace_all(r"\s+", " ")
    return folded.str.extract_groups(_DATE).struct.unnest()


def _day(order: str) -> pl.Expr:
    first, second, third, gap = map(pl.col, ("first", "second", "third", "gap"))
    opens_with_year = first.str.contains(r"^\d{4}$")
    opens_with_name, has_name_second = (part.is_in(list(_MONTHS)) for part in (first, second))
    is_month_alone = third.is_null() & (opens_with_name | has_name_second | gap.is_in(["-", "/"]))
    is_version = (gap == ".") & (pl.concat_str(first, second, third).str.len_chars() < 6)
    one = pl.lit("1")
    by_order = {
        "dmy": (third, second, first),
        "mdy": (third, first, second),
        "ymd": (first, second, third),
    }
    return (
        pl.when(is_month_alone & opens_with_year)
        .then(_calendar_day(first, second, one))
        .when(is_month_alone & second.str.contains(r"^\d{4}$"))
        .then(_calendar_day(second, first, one))
        .when(opens_with_year)
        .then(_calendar_day(*by_order["ymd"]))
        .when(opens_with_name)
        .then(_calendar_day(*by_order["mdy"]))
        .when(has_name_second & ((third.str.len_chars() == 4) | (order != "ymd")))
        .then(_calendar_day(*by_order["dmy"]))
        .when(~is_version)
        .then(_calendar_day(*by_order[order]))
    )


def _calendar_day(year: pl.Expr, month: pl.Expr, day: pl.Expr) -> pl.Expr:
    digits, number = year.str.len_chars(), year.cast(pl.Int32, strict=False)
    century = pl.when(number < _CENTURY_PIVOT).then(2000).otherwise(1900)
    full_year = pl.when(digits == 2).then(number + century).when(number >= 1000).then(number)
    spelled = pl.concat_str(full_year, month.replace(_MONTHS), day, separator="-")
    return spelled.str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def _time_of_day() -> pl.Expr:
    def number(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64).fill_null(0)

    half, hour = pl.col("half"), number("hour")
    hours = (
        pl.when(half.is_null() & (hour <= 24))
        .then(hour)
        .when(hour <= 12)
        .then(hour % 12 + 12 * (half == "p"))
    )
    zone = number("zone_hour") * 60 + number("zone_minute")
    minutes = hours * 60 + number("minute") + pl.when(sign="-").then(zone).otherwise(-zone)
    microseconds = ((minutes * 60 + number("seconds")) * 1e6).round().cast(pl.Int64)
    return microseconds.cast(pl.Duration("us"))
