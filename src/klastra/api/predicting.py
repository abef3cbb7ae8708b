"""`load`, the `Model` that it returns, and the `Assignments` that a model makes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import polars as pl

from klastra import tables
from klastra.analysis.model.alignment import Precedent
from klastra.analysis.model.drift import Drift, measure_drift, observe
from klastra.analysis.model.storage import Stored, load_model, save_model
from klastra.api import results
from klastra.api.added import Held, RowResults, Spooled, added_columns, added_names
from klastra.compute.progress import report
from klastra.metrics.partition import NOISE
from klastra.tables import FileReading
from klastra.tables.blank_rows import blank_row_notes, count_blank_rows
from klastra.tables.names import listing, match_name, resolve_names
from klastra.tables.streams.runners import connected
from klastra.tables.values import MISFIT

if TYPE_CHECKING:
    from klastra.tables.streams.stream import Stream

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, repr=False, eq=False)
class Assignments(RowResults):
    """New rows as a model sees them.

    Attributes
    ----------
    labels, confidence, anomaly_scores : ndarray of shape (n_rows,)
        As those of an `Analysis`.
    drift : Drift
        How the rows differ from those of the fit, as plain data.
    notes : tuple of str
    """

    drift: Drift
    notes: tuple[str, ...]
    _source: tables.Files | None
    _model_path: Path | None

    def to_frame(self) -> pl.DataFrame:
        """The three columns that `save` adds to the rows."""
        values = self.labels, self.confidence, self.anomaly_scores
        return added_columns(self._added_names, values)

    def save(self, path: PathLike | None = None, *, overwrite: bool = False) -> Path:
        """Write the rows as they came, with their clusters and scores, and return the path.

        Without `path`, a new file named after the input is made in the current directory.
        """
        report("writing results", 0, 1)
        target = check_output(path, self._source, self._model_path, overwrite=overwrite)
        with results.staging(target.parent) as stage:
            self._rows.write(stage / target.name, self._added_names)
        return target

    def __repr__(self) -> str:
        drift = "with" if self.drift.has_drifted else "without"
        return f"<Assignments: {self.drift.rows:,} rows, {drift} drift>"


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """The treatment of a table's columns and its clusters, frozen: it labels any rows alike."""

    _stored: Stored
    _path: Path | None = None

    @property
    def columns(self) -> dict[str, str]:
        """Those that new rows must have, with their roles."""
        roles = self._stored.frozen.encoding.roles
        return {name: roles[name] for name in self._stored.layout.positions}

    @property
    def clusters(self) -> list[int]:
        """Their numbers, which can have gaps after an alignment."""
        return self._stored.frozen.clusters.tolist()

    def predict(
        self, rows: Any, *, scheduler: Any = None, **reading: Unpack[FileReading]
    ) -> np.ndarray:
        """The cluster of each row, or -1 for noise.

        Parameters
        ----------
        rows : path, list of paths, pandas or Polars frame, or array of shape (n_rows, n_columns)
            Columns are found by name. An array has those in `columns`, or all of the fit's table.
        scheduler, memory, encoding, delimiter, decimal, date_order, header, sheet : optional
            As for `analyze`.
        """
        model, source = self._stored.frozen, tables.files_behind(rows, reading) or rows
        with connected(scheduler) as client:
            table, stream = self._open(source, reading, client)
            if stream:
                return self._assign(source, [table], stream, reading).labels
        typed = self._typed(self._named(table, source), model.encoding.roles, reading)
        return model.predictor.assign(model.encoding.encode(typed)).labels

    def assign(
        self, rows: Any, *, scheduler: Any = None, **reading: Unpack[FileReading]
    ) -> Assignments:
        """As `predict`, but with each row's confidence and anomaly score, and the rows' drift."""
        source = tables.files_behind(rows, reading) or rows
        with connected(scheduler) as client:
            *opened, stream = self._open(source, reading, client)
            return self._assign(source, opened, stream, reading)

    def save(self, path: PathLike, *, overwrite: bool = False) -> Path:
        """Write the file that `klastra.load` reads, and return its path."""
        target = Path(path).expanduser()
        results.check_files([target], [], overwrite=overwrite)
        with results.staging(target.parent) as stage:
            save_model(stage / target.name, self._stored)
        return target

    def _open(
        self, source: Any, reading: FileReading, client: Any
    ) -> "tuple[tables.Table, Stream | None]":
        """A missing column is refused before a large table is read."""
        names = tables.names_ahead(tables.find_files(source), reading)
        if names and not _is_nameless(names, source):
            resolve_names(self.columns, names, MISFIT)
        return tables.open_table(source, reading, client)

    def _assign(
        self, source: Any, opened: list[Any], stream: "Stream | None", reading: FileReading
    ) -> Assignments:
        """The table is taken out of `opened`, so that its text cells can be let go."""
        stored, model = self._stored, self._stored.frozen
        is_nameless = _is_nameless(opened[0].cells.columns, source)
        names, renamings = added_names(opened[0].cells.columns)
        table = self._named(opened.pop(), source)
        typed = self._typed(table, model.encoding.roles, reading)
        notes = *table.notes, *stored.layout.unit_notes(table, model.encoding.roles)
        rows: Held | Spooled
        if stream:
            from klastra.api.streaming import assign_all  # here, since small tables need none of it

            rows, observed, blank_rows = assign_all(
                stored, table, typed, stream, reading, is_nameless
            )
        else:
            original = table.original
            del table
            rows, blank_rows = Held(found := model.label(typed), original), count_blank_rows(typed)
            observed = observe(model, stored.baseline, typed, found)
        drift = measure_drift(model, stored.baseline, observed)
        notes = *notes, *blank_row_notes(blank_rows), *renamings
        return Assignments(rows, names, drift, notes, tables.find_files(source), self._path)

    def _precedent(self, table: tables.Table, source: Any, reading: FileReading) -> Precedent:
        """What it makes of a refit's rows, whose columns may have changed since."""
        model, table = self._stored.frozen, self._named(table, source)
        roles = model.encoding.roles
        missing = [name for name in roles if match_name(name, table.cells.columns) is None]
        missing += self._stored.layout.changed_units(table, roles)
        if not (present := {name: role for name, role in roles.items() if name not in missing}):
            raise ValueError(
                f"--align: the table has none of the model's columns: {listing(missing)}"
            )
        blanks = [model.blanks(name, table.cells.height) for name in missing]
        typed = self._typed(table, present, reading).hstack(blanks)
        found = model.label(typed)
        nearest = model.nearest_clusters(typed, found.labels)
        labels = np.where(
            found.anomaly_scores > self._stored.baseline.far_score, NOISE, found.labels
        )
        notes = [f"The older model had to do without {listing(missing)}."] if missing else []
        return Precedent(labels, nearest, model.clusters, model.next_number, tuple(notes))

    def _named(self, table: tables.Table, source: Any) -> tables.Table:
        is_nameless = _is_nameless(table.cells.columns, source)
        return self._stored.layout.named(table) if is_nameless else table

    def _typed(self, table: tables.Table, roles: Any, reading: FileReading) -> pl.DataFrame:
        layout = self._stored.layout
        return layout.read(table, roles, reading.get("decimal"), reading.get("date_order"))

    def __repr__(self) -> str:
        return f"<Model: {len(self.clusters)} clusters, from {len(self.columns)} columns>"


def load(path: PathLike) -> Model:
    """Read a `model.klastra`, given as the file or as the folder of results that holds it.

    Loading runs no code from the file.

    Raises
    ------
    ValueError
        If the file is no model, is damaged or too large, or is of a newer format.
    """
    file = Path(path).expanduser()
    file = file / results.MODEL if file.is_dir() else file
    return Model(load_model(file), file.absolute())


def check_output(
    path: PathLike | None, source: Any, model: Path | None, *, overwrite: bool
) -> Path:
    """Where labelled rows go; an error if they may not be written there."""
    files = tables.find_files(source)
    suffix = results.rows_suffix(files)
    target = results.new_path(files, "clustered", suffix) if path is None else Path(path)
    target = target.expanduser()
    results.check_files([target], [*results.inputs(files), model], overwrite=overwrite)
    if not tables.suits_output(target, files.paths[0] if files else None):
        raise ValueError(f"the rows keep their input's format: end --out in {suffix}")
    return target


def _is_nameless(names: list[str], source: Any) -> bool:
    """Whether it is an array with no names of its own."""
    is_file = isinstance(source, tables.Files) and results.rows_suffix(source) == ".npy"
    is_array = is_file or isinstance(source, np.ndarray | list | tuple)
    return is_array and names == tables.unique_names([None] * len(names))
