"""Read a table, give each column a role, encode the rows as a matrix, and write them back."""

from klastra.tables.columns import Column, choose_columns
from klastra.tables.matrix import encode_matrix, fit_encodings, standard_deviation
from klastra.tables.sources import output_suffix, read_table
from klastra.tables.table import Original, Table, unused_name

__all__ = [
    "Column",
    "Original",
    "Table",
    "choose_columns",
    "encode_matrix",
    "fit_encodings",
    "output_suffix",
    "read_table",
    "standard_deviation",
    "unused_name",
]
