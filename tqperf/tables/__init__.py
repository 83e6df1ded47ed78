"""The one way in for the tables that users give us.

with open_table(path, any_of("value"), "a 'value' column") as table:
    value, when = table.require("value"), table.find("timestamp", "date")
    for row in table.rows():
        print(row.line, row.number(value), row.time(when))
print(table.warnings)
"""

from tqperf.tables.table import Column, InputTable, Row, RowBatch, any_of, open_lines, open_table
from tqperf.tables.values import name_key, quoted

__all__ = ["Column", "InputTable", "Row", "RowBatch", "any_of", "name_key", "open_lines", "open_table", "quoted"]
