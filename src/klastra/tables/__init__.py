"""Read a table, give each column a role, encode the rows as a matrix, and write them back."""

from klastra.tables.categories import category_key
from klastra.tables.columns import ChosenColumns, Column, Notation, check_choices, choose_columns
from klastra.tables.encoding import Encoding
from klastra.tables.files import Files, find_files
from klastra.tables.formats import output_suffix, suits_output
from klastra.tables.opening import files_behind, names_ahead, open_table
from klastra.tables.outcomes import Classes, Target, locate, read_classes, read_target
from klastra.tables.scaling import standard_deviation
from klastra.tables.sources import FileReading, read_table
from klastra.tables.table import Original, Table, unique_names, unused_name
from klastra.tables.values import Role, read_as

__all__ = [
    "ChosenColumns",
    "Classes",
    "Column",
    "Encoding",
    "FileReading",
    "Files",
    "Notation",
    "Original",
    "Role",
    "Table",
    "Target",
    "category_key",
    "check_choices",
    "choose_columns",
    "files_behind",
    "find_files",
    "locate",
    "names_ahead",
    "open_table",
    "output_suffix",
    "read_as",
    "read_classes",
    "read_table",
    "read_target",
    "standard_deviation",
    "suits_output",
    "unique_names",
    "unused_name",
]
