"""A statement that SQLAlchemy has compiled once, to be run on the driver's own cursor.

For the short statements that every photograph takes, SQLAlchemy's work round each call costs as
much as the database's.
"""

from collections import namedtuple
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Boolean, Dialect, Insert, Select, Update

Statement = Select[*tuple[Any, ...]] | Insert | Update


class Prepared:
    def __init__(self, statement: Statement, dialect: Dialect, names: tuple[str, ...]) -> None:
        """`names` are those of the values that each call gives. A list for `IN` is not taken."""
        compiled: Any = statement.compile(dialect=dialect, column_keys=list(names))
        self.sql: str = compiled.string
        self._order: list[str] | None = compiled.positiontup
        self._fixed = compiled.construct_params(dict.fromkeys(names)) | {
            column.key: column.default.arg for column in compiled.insert_prefetch
        }
        self._encoders = {
            name: encode
            for parameter, name in compiled.bind_names.items()
            if (encode := parameter.type.dialect_impl(dialect).bind_processor(dialect))
        }
        columns = statement.exported_columns
        self._row: Any = namedtuple("Row", map(str, columns.keys()), rename=True)  # type: ignore[misc]
        self._flags = [n for n, column in enumerate(columns) if isinstance(column.type, Boolean)]

    def parameters(self, values: Mapping[str, Any]) -> dict[str, Any] | list[Any]:
        given: dict[str, Any] = self._fixed | values
        for name, encode in self._encoders.items():
            given[name] = encode(given[name])
        return given if self._order is None else [given[name] for name in self._order]

    def row(self, raw: Sequence[Any]) -> Any:
        """A named tuple. SQLite's 0 and 1 become truth values, and JSON is not decoded."""
        values = list(raw)
        for place in self._flags:
            values[place] = None if values[place] is None else bool(values[place])
        return self._row._make(values)
