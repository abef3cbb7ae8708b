"""Odd tables in every format, and damage to files, all drawn from a `random.Random`."""

import csv
import gzip
import io
import json
import re
import zipfile
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl

NAMES = [
    *("x", "y", "X", " x", "", "id", "year", "order_date", "cluster", "zip", "1", "größe", "a,b"),
    *("*", "^x$", "index", "cells", "line", "text", "count", "key", "value", "score", "literal"),
]
ODDITIES = [
    *(None, "", " ", "NA", "-", "Total", "1e999", "-inf", "nan", "9" * 40, "1,2,3", "٣", "²", "$"),
    *(
        "0000-00-00",
        "31/02/2024",
        "9999-12-31",
        "99:59:59",
        "9999-12-31T23:00-05:00",
        "a\nb",
        '5"',
        "#",
        "=1+1",
        "\ufeff",
    ),
    *(-999, 0, 2**63, 10**400, 1e150, -1e308, 5e-324, float("nan"), True, [1], {"a": 1}, "\ud800"),
]
KINDS = [
    *[lambda random: round(random.gauss(random.choice([0, 20]), 1), 3)] * 6,
    lambda random: random.randrange(5),
    lambda random: random.random() * 1e-300,
    lambda random: random.random() < 0.1,
    lambda random: random.choice(["red", "Red ", "grün", "a;b", 'say "a"', "none"]),
    lambda random: f"{random.uniform(-5e3, 5e3):,.2f} €",
    lambda random: f"{random.random():.2f}".replace(".", ","),
    lambda random: f"{random.randint(1, 28)}/{random.randint(1, 12)}/2024",
    lambda random: date(2024, 1, 1) + timedelta(random.randrange(400)),
    lambda random: datetime(2024, 1, 1) + timedelta(seconds=random.randrange(10**8)),
    lambda random: timedelta(seconds=random.randrange(10**5)),
    lambda random: time(random.randrange(24), 5),
    lambda random: None,
]
TYPED = [
    *(pl.Series([1, 2**100, 5], dtype=pl.Int128), pl.Series([0, 2**64 - 1, 7], dtype=pl.UInt64)),
    *(pl.Series([Decimal("1.5"), Decimal(7), None]), pl.Series([1.5, 2, 7], dtype=pl.Float16)),
    *(pl.Series(["a", "b"], dtype=pl.Categorical), pl.Series(["a", "b"], dtype=pl.Enum([*"abc"]))),
    *(pl.Series([[1], []]), pl.Series([{"a": 1}]), pl.Series([b"\xff"]), pl.Series([None])),
    *(pl.Series([0, 9, 2**31 - 1]).cast(pl.Date), pl.Series([datetime(2024, 1, 1, tzinfo=UTC)])),
    *(pl.Series([0, 9, 2**62]).cast(kind("ms")) for kind in (pl.Datetime, pl.Duration)),
    pl.Series([0, 9, -(2**61)]).cast(pl.Datetime("us")),
]
ARRAY_TYPES = ["f8", ">f4", "f2", "g", "i8", "u1", "?", "U6", "S6", "c8", "M8[D]", "m8[s]", "m8[Y]"]
SPLINTERS = [
    *(b"", b"\0", b"\n", b"\r", b"\r\n\r\n", b'"', b'""', b",", b";", b"\t", b" ", b"#", b"\x1a"),
    *(b"\xff", b"\xc3", b"\xef\xbb\xbf", b"\xff\xff\xff\x7f", b"-", b"{", b"<", b"9" * 30),
]


def columns(random, rows):
    """Pairs of a name and values, since names may repeat."""
    made = []
    for _ in range(random.choice([1, 2, 3, 3, 5])):
        kind = random.choice(KINDS)
        values = [kind(random) for _ in range(rows)]
        for _ in range(random.choice([0, 0, 0, 0, 1, 3]) * bool(rows)):
            values[random.choice([0, -1, random.randrange(rows)])] = random.choice(ODDITIES)
        made.append((random.choice(NAMES), values))
    return made


def as_csv(random, table):
    text, names = io.StringIO(), [name for name, _ in table]
    ending = random.choice(["\n", "\n", "\r\n", "\r"])
    text.write(random.choice(["", "", "", "Title" + ending * 2, "# note" + ending]))
    writer = csv.writer(text, delimiter=random.choice(",,;\t| "), lineterminator=ending)
    writer.writerows([names] * (random.random() < 0.9))
    writer.writerows(zip(*(values for _, values in table), strict=True))
    encoding = random.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"])
    return text.getvalue().encode(encoding, "replace")


def as_json_lines(random, table):
    rows = zip(*([(name, value) for value in values] for name, values in table), strict=True)
    return "\n".join(json.dumps(dict(row), default=str) for row in rows).encode()


def as_parquet(random, table):
    def typed(values):
        if random.random() < 0.25:
            one = random.choice(TYPED)
            return one.gather([random.randrange(len(one)) for _ in values])
        usual = [one if type(one) is type(values[len(values) // 2]) else None for one in values]
        try:
            return pl.Series(usual)
        except (ValueError, TypeError, OverflowError):
            return pl.Series(map(ascii, values))

    frame = pl.DataFrame({name: typed(values) for name, values in table})
    packing = random.choice(["uncompressed", "zstd", "snappy"])
    frame.write_parquet(file := io.BytesIO(), compression=packing, row_group_size=250)
    return file.getvalue()


def as_npy(random, table):
    values = np.random.default_rng(random.randrange(99)).integers(0, 99, (len(table[0][1]), 3))
    array = values.astype(random.choice(ARRAY_TYPES), order=random.choice("CF"))
    if random.random() < 0.3:
        fields = {name or "n": values[:, 0].astype(random.choice(ARRAY_TYPES)) for name, _ in table}
        array = np.rec.fromarrays(fields.values(), [(n, one.dtype) for n, one in fields.items()])
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def as_workbook(random, table):
    def cell(value):
        is_odd = isinstance(value, list | dict) or value in ("\ud800", 10**400)
        return ascii(value) if is_odd else value

    book = openpyxl.Workbook()
    for row in zip(*([name, *values[:40]] for name, values in table), strict=True):
        book.active.append(list(map(cell, row)))
    book.save(file := io.BytesIO())
    return zipped(
        {name: one for name, one in unzipped(file.getvalue()).items() if name[:3] != "doc"}
    )


WRITERS = {
    ".csv": as_csv,
    ".csv.gz": lambda random, table: gzip.compress(as_csv(random, table), mtime=0),
    ".jsonl": as_json_lines,
    ".parquet": as_parquet,
    ".npy": as_npy,
    ".xlsx": as_workbook,
}


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return file.getvalue()


def damaged(random, content):
    """Checksums would stop most damage, so it is more often done inside them."""
    if content[:2] == b"\x1f\x8b" and random.random() < 0.7:
        return gzip.compress(damaged(random, gzip.decompress(content)), mtime=0)
    if content[:2] == b"PK" and random.random() < 0.7:
        members = unzipped(content)
        name = random.choices([*members], [1 + 9 * ("sheet1" in one) for one in members])[0]
        return zipped(members | {name: damaged(random, members[name])})
    for _ in range(random.choice([1, 1, 2, 6])):
        size = len(content)
        at = random.choice([random.randint(0, size), random.randrange(130), -random.randrange(400)])
        head, rest, splinter = content[:at], content[at:], random.choice(SPLINTERS)
        content = head + random.choice(
            [
                *[random.randbytes(1) + rest[1:]] * 3,
                *(b"", splinter + rest, splinter + rest[len(splinter) :], rest[9:], head + rest),
                re.sub(rb"\d+", random.choice([b"0", b"-1", b"999999", b"9" * 20]), rest, count=1),
            ]
        )
    return content
