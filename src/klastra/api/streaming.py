"""The steps of `analyze` and `Model.assign` that only a table beyond the budget takes."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np
import polars as pl

from klastra import tables
from klastra.analysis.encoded import Encoded
from klastra.analysis.method import Method
from klastra.analysis.model.anomalies import find_anomalies
from klastra.analysis.model.drift import Observed, observe
from klastra.analysis.model.frozen import Labelled
from klastra.analysis.model.storage import Stored
from klastra.analysis.streamed.census import Census
from klastra.analysis.streamed.rare_rows import with_rare_rows
from klastra.analysis.streamed.settings import Thinned
from klastra.analysis.streamed.whole import SAMPLED_FIGURES, of_all_rows
from klastra.analysis.summary import Sample, Summary
from klastra.api.added import Spooled
from klastra.api.preparation import Prepared, Preparing
from klastra.metrics.partition import NOISE
from klastra.selection.labels import ranks_of
from klastra.tables.blank_rows import blank_row_notes, count_blank_rows
from klastra.tables.frames import read_column
from klastra.tables.piece_reader import PieceReader
from klastra.tables.streams.stream import Stream
from klastra.tables.values import NEW_ROWS_REMEDY, REMEDY, Conventions

_STAGE = "labelling all rows"


@dataclass(frozen=True)
class Sampled:
    """A sample that is ready to be clustered, and the way back to all rows."""

    table: tables.Table
    prepared: Prepared
    method: Method
    _thinned: Thinned
    _stream: Stream
    _reader: PieceReader
    _given: pl.DataFrame | None

    @classmethod
    def of(
        cls, drawn: tables.Table, stream: Stream, preparing: Preparing, asked: Method
    ) -> "Sampled":
        thinned = Thinned(asked, drawn.cells.height / stream.starts[-1], stream.need)
        method = thinned.method()
        first = preparing.prepare(drawn)
        reader = _reader(drawn, first.chosen, preparing)
        # A rescued group has more than its share of rows, and would pass for a larger one.
        scale = None if thinned.counts else first.scale
        table, is_drawn = with_rare_rows(drawn, first.chosen, reader, stream, scale)
        prepared = replace(preparing.prepare(table), is_drawn=is_drawn)
        given = [
            read_column(values, use).cells[use]
            for use, values in preparing.outcomes.items()
            if np.ndim(values)
        ]
        reader = _reader(table, prepared.chosen, preparing)
        outcomes = pl.DataFrame(given) if given else None
        return cls(table, prepared, method, thinned, stream, reader, outcomes)

    def label_all(
        self, stored: Stored, summary: Summary, encoded: Encoded, keeps_numbers: bool
    ) -> tuple[Spooled, Stored, Summary, Encoded]:
        """What the sample gave, for all rows. Without `keeps_numbers`, clusters go by size."""
        table, rows, totals = self.prepared, Spooled(self._stream), None
        census = Census.of(stored, self._reader, table.typed, summary, table.target)
        for found, own in self._stream.map(census, _STAGE, self._given):
            rows.append(found)
            totals = totals + own if totals else own
        assert totals is not None and table.is_drawn is not None
        sizes = totals.sums["rows",][:-1]
        ranks = np.arange(len(sizes)) if keeps_numbers else ranks_of(sizes)
        rows.numbers = numbers = np.append(ranks, NOISE)
        model = stored.frozen.renumbered(numbers)
        order = np.append(numbers[stored.frozen.clusters].argsort(), -1)
        sizes = totals.baseline.sizes[order]
        stored = Stored(
            model, stored.layout, replace(totals.baseline, sizes=sizes, held_out_sizes=sizes)
        )

        encoded, found = self._with_odd_rows(encoded, totals.odd, stored)
        anomalies = find_anomalies(
            model, cast(pl.DataFrame, encoded.cells), encoded.matrix, found, encoded.lines
        )
        parameters = self._thinned.for_all_rows(summary.parameters)
        blank_rows = blank_row_notes(int(totals.sums["empty",].sum()))
        summary = replace(
            of_all_rows(summary, census, totals, numbers),
            anomalies=tuple(map(encoded.located, anomalies)),
            parameters=parameters,
            notes=(*summary.notes, *blank_rows, *self._thinned.notes(parameters)),
            sample=Sample(len(table.is_drawn), int(table.is_drawn.sum()), SAMPLED_FIGURES),
        )
        return rows, stored, summary, encoded

    def _with_odd_rows(
        self, encoded: Encoded, odd: pl.DataFrame, stored: Stored
    ) -> tuple[Encoded, Labelled]:
        """The oddest of all rows join the sample, to be compared with it and to be drawn."""
        own = replace(self.table, cells=self.prepared.typed)
        rows = pl.concat([own.excerpt(np.arange(own.cells.height)), odd.drop("score")])
        both = own.with_rows(rows.unique("index").sort("index"))
        found, matrix = stored.frozen.label(both.cells), stored.frozen.encoding.encode(both.cells)
        places: Any = {"lines": both.lines, "files": both.files, "indices": both.indices}
        return replace(
            encoded, matrix=matrix, cells=both.cells, labels=found.labels, **places
        ), found


def _reader(table: tables.Table, chosen: tables.ChosenColumns, preparing: Preparing) -> PieceReader:
    given = Conventions(chosen.decimal, preparing.reading.get("date_order"))
    usual = Conventions(None, chosen.date_order)
    columns = *chosen.typed, *chosen.described
    return PieceReader.like(table, columns, chosen.notations, given, usual, REMEDY)


def assign_all(
    stored: Stored,
    sample: tables.Table,
    typed: pl.DataFrame,
    stream: Stream,
    reading: tables.FileReading,
    is_nameless: bool,
) -> tuple[Spooled, Observed, int]:
    """The results of new rows, their counts, and how many of them have no value at all."""
    layout, rows, observed, blank_rows = stored.layout, Spooled(stream), None, 0
    given = Conventions(reading.get("decimal"), reading.get("date_order"))
    usual = Conventions(layout.decimal, layout.date_order)
    reader = PieceReader.like(sample, typed, layout.notations, given, usual, NEW_ROWS_REMEDY)
    for found, own, blank in stream.map(partial(_assign, stored, reader, is_nameless), _STAGE):
        rows.append(found)
        observed, blank_rows = observed + own if observed else own, blank_rows + blank
    assert observed is not None
    return rows, observed, blank_rows


def _assign(
    stored: Stored, reader: PieceReader, is_nameless: bool, piece: tables.Table
) -> tuple[Labelled, Observed, int]:
    model = stored.frozen
    typed = reader.read(stored.layout.named(piece) if is_nameless else piece, model.encoding.roles)
    found = model.label(typed)
    return found, observe(model, stored.baseline, typed, found), count_blank_rows(typed)
