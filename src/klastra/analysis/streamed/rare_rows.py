"""Add to a random sample the rows that it is likely to have missed, in one pass over all.

*Witnesses* are a few rows at each end of a number or date, one of each unseen category, and some
that differ in a column that seemed constant. With them the sample shows the true ranges,
placeholders and vocabulary, and each column gets the role that all rows would give it.

*Small far groups* are rescued as by `selection.sampling`, which takes all of the farthest rows and
ever fewer of the next. Here the sample tells each row's rank, so no piece needs to know another.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from klastra.analysis.treatment import first_choice
from klastra.compute.rows import as_rows
from klastra.selection import sampling
from klastra.tables import ChosenColumns, Encoding, Table, category_key
from klastra.tables.piece_reader import PieceReader
from klastra.tables.streams.stream import Stream

_END_VALUES, _ROWS_PER_END = 2, 3  # A placeholder takes three rows, and hides the true end.
_NEW_CATEGORIES, _DIFFERING_ROWS = 1_000, 60
_ROWS_PER_WITNESS = 20  # in the sample, for each kind of witness
_FAR_SHARE, _SURE_RANK = 0.01, 1_200
_LEAST_ROWS = 4_000  # with fewer, no centre may be well filled
_GOLDEN = (5**0.5 - 1) / 2
_CLAIM = {"reason": str, "value": float, "index": int, "most_values": int, "most_rows": int}


def with_rare_rows(
    sample: Table, chosen: ChosenColumns, reader: PieceReader, stream: Stream, scale: str | None
) -> tuple[Table, np.ndarray]:
    """The larger sample, and which of its rows were drawn at random. Every used cell is checked.

    Far groups are sought on the given `scale`, or not at all.
    """
    outskirts = _Outskirts.of(sample, chosen.typed, scale) if scale else None
    lookout = _Lookout.of(sample, chosen, reader, outskirts)
    drawn = sample.excerpt(np.arange(sample.cells.height))
    claims, witnesses, far = pl.DataFrame(schema=_CLAIM), drawn.clear(), []
    for own_claims, own_witnesses, own_far in stream.map(lookout, "checking all rows"):
        claims, witnesses = _best(pl.concat([claims, own_claims])), witnesses.vstack(own_witnesses)
        witnesses = witnesses.filter(pl.col("index").is_in(claims["index"].implode()))
        far += [] if own_far is None else [own_far]
    rescued = [outskirts.rescue(pl.concat(far))] if outskirts else []
    rows = pl.concat([drawn, witnesses, *rescued]).unique("index").sort("index").rechunk()
    return sample.with_rows(rows), rows["index"].is_in(drawn["index"].implode()).to_numpy()


@dataclass(frozen=True)
class _Outskirts:
    encoding: Encoding
    centres: np.ndarray
    farthest: np.ndarray
    """The sample's largest distances from those, rising."""
    weight: float
    """The rows that one of the sample stands for."""
    searched: np.ndarray
    searched_indices: np.ndarray

    @classmethod
    def of(cls, sample: Table, typed: pl.DataFrame, scale: str) -> "_Outskirts | None":
        if typed.height < _LEAST_ROWS:
            return None
        encoding, random = Encoding.fit(first_choice(typed, False), scale), np.random.default_rng(0)
        matrix = encoding.encode(typed)
        searched = np.sort(random.permutation(len(matrix))[: sampling.SEARCHED_ROWS])
        centres = sampling.filled_centres(as_rows(matrix), searched, random)
        distances = np.sort(sampling.remoteness(as_rows(matrix), centres))
        farthest = distances[-int(_FAR_SHARE * len(matrix)) :]
        weight = (sample.total_rows or 0) / len(matrix)
        return cls(
            encoding, centres, farthest, weight, matrix[searched], sample.row_indices[searched]
        )

    def far_rows(self, piece: Table, typed: pl.DataFrame) -> pl.DataFrame:
        """An excerpt, with each row's `place` in the encoded space."""
        found = []
        for start, block in self.encoding.blocks(typed):
            matrix = self.encoding.encode(block)
            distances = sampling.remoteness(as_rows(matrix), self.centres)
            rows = np.flatnonzero(distances > self.farthest[0])
            beyond = len(self.farthest) - self.farthest.searchsorted(distances[rows])
            lots = piece.row_indices[start + rows] * _GOLDEN % 1
            rows = rows[lots * beyond * self.weight < _SURE_RANK]
            found.append((start + rows, matrix[rows]))
        rows, places = map(np.concatenate, zip(*found, strict=True))
        return piece.excerpt(rows).with_columns(place=pl.Series(places))

    def rescue(self, far: pl.DataFrame) -> pl.DataFrame:
        far = far.filter(~np.isin(far["index"].to_numpy(), self.searched_indices))
        matrix = np.vstack([self.searched, far["place"].to_numpy()])
        drawn, others = np.split(np.arange(len(matrix)), [len(self.searched)])
        added = sampling.rescue(as_rows(matrix), drawn, others, np.random.default_rng(0))
        return far[added - len(drawn)].drop("place")


@dataclass(frozen=True)
class _Lookout:
    """Looks at one piece. A *claim* names a row and a reason; the lowest values of each win."""

    reader: PieceReader
    names: list[str]
    ended: list[str]
    categories: dict[str, pl.Series]
    """The spellings that the sample has."""
    most_categories: int
    constants: dict[str, pl.Series]
    """The cells that the sample has."""
    outskirts: _Outskirts | None

    @classmethod
    def of(
        cls, sample: Table, chosen: ChosenColumns, reader: PieceReader, outskirts: _Outskirts | None
    ) -> "_Lookout":
        room = sample.cells.height // _ROWS_PER_WITNESS
        measures = [one for one in chosen.typed if one.dtype != pl.String]
        measures.sort(key=lambda one: one.dtype != pl.Datetime)  # Dates need their ends most.
        categories = {
            one.name: one.drop_nulls().unique()
            for one in (*chosen.typed, *chosen.described)
            if one.dtype == pl.String
        }
        idle = [name for name, one in chosen.roles.items() if one.reason in ("constant", "blank")]
        return cls(
            reader,
            list(dict.fromkeys([*chosen.typed.columns, *categories])),
            [one.name for one in measures[: room // (2 * _END_VALUES)]],
            categories,
            min(_NEW_CATEGORIES, room // max(len(categories), 1)),
            {name: sample.cells[name].unique() for name in idle[: room // _ROWS_PER_END]},
            outskirts,
        )

    def __call__(self, piece: Table) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame | None]:
        typed, indices = self.reader.read(piece, self.names), piece.row_indices
        found: list[tuple[str, float, int, int, int]] = []
        for name in self.ended:
            for sign in (1, -1):
                values = typed[name].to_physical().cast(pl.Float64) * sign
                found += [
                    (f"{sign} {name}", values[row], indices[row], _END_VALUES, _ROWS_PER_END)
                    for row in _lowest_rows(values)
                ]
        for name, known in self.categories.items():
            firsts = (
                typed[name].is_first_distinct() & ~typed[name].is_in(known.implode())
            ).arg_true()
            lots = category_key(typed[name][firsts]).hash().cast(pl.Float64)
            found += [
                (f"new {name}", lot, indices[row], self.most_categories, 1)
                for lot, row in zip(lots, firsts, strict=True)
            ]
        most = min(_DIFFERING_ROWS, max(_NEW_CATEGORIES // max(len(self.constants), 1), 1))
        for name, known in self.constants.items():
            rows = (~piece.cells[name].is_in(known.implode())).arg_true().head(most)
            found += [(f"other {name}", 0.0, indices[row], 1, most) for row in rows]
        claims = _best(pl.DataFrame(found, _CLAIM, orient="row"))
        witnesses = piece.excerpt(np.unique(claims["index"].to_numpy()) - indices[0])
        return claims, witnesses, self.outskirts.far_rows(piece, typed) if self.outskirts else None


def _lowest_rows(values: pl.Series) -> list[int]:
    rows, rest = [], values
    for _ in range(_END_VALUES):
        if (least := rest.min()) is not None:
            rows += (values == least).arg_true().head(_ROWS_PER_END).to_list()
            rest = rest.filter(rest > least)
    return rows


def _best(claims: pl.DataFrame) -> pl.DataFrame:
    """The best of the best of any parts are the best of all, so the cuts do not matter."""
    return claims.sort("value", "index").filter(
        pl.col("value").rank("dense").over("reason") <= pl.col("most_values"),
        pl.int_range(pl.len()).over("reason", "value") < pl.col("most_rows"),
    )
