"""What a user should know of how a table's columns were read."""

from dogvane.errors import quoted
from dogvane.features.registry import type_of_strings
from dogvane.formats.files.columns import Column
from dogvane.formats.files.names import listed
from dogvane.formats.files.options import FileOptions
from dogvane.formats.files.times import as_iso


def how_read(columns: list[Column], rows: int, options: FileOptions) -> list[str]:
    """What was made of the columns, where a reader of the file might expect something else."""
    numbers = [column for column in columns if column.kind == "number"]
    notes = []
    if commas := [column.name for column in numbers if column.mark == ","]:
        notes.append(f"the decimal mark is a comma in {listed(commas)}")
    if truths := [column.name for column in numbers if column.counts["truth"]]:
        notes.append(f"true and yes are 1, and false and no are 0, in {listed(truths)}")
    for column in columns:
        name, counts = quoted(column.name), column.counts
        if column.kind == "number":
            if column.unit:
                notes.append(f"{name} is read without its unit, {quoted(column.unit)}")
        elif column.is_nested:
            continue
        elif code := column.code:
            as_number = options.flag("type", f"{column.name}=number")
            hint = "" if counts["word"] else f"; if they are quantities, pass {as_number}"
            notes.append(f"{name} holds codes such as {quoted(code)}, and so is a category{hint}")
        elif counts["number"] > counts["word"] / 10:
            notes.append(f"{name} mixes numbers with words; all are read as words")
    if options.over_http:
        return notes  # Gaps differ from body to body, and would be news each time.
    if empty := [column.name for column in columns if rows and column.counts["missing"] == rows]:
        notes.append(f"there are no values in {listed(empty)}")
    if gaps := [column for column in columns if 0 < column.counts["missing"] < rows]:
        count = sum(column.counts["missing"] for column in gaps)
        missing = "1 value is" if count == 1 else f"{count:,} values are"
        notes.append(f"{missing} missing, in {listed([column.name for column in gaps])}")
    return notes


def other_times(name: str, cells: list[str], options: FileOptions) -> list[str]:
    """For a new column with times that would be read if it were known to hold times."""
    others = [cell for cell in dict.fromkeys(cells) if as_iso(cell) != cell]
    if not others or type_of_strings(map(as_iso, cells)) != "time":
        return []
    return [
        f"{quoted(name)} looks like a date, but {quoted(others[0])} is not learned as one; pass"
        f" {options.flag('type', f'{name}=time')}, or see {options.flag('ignore', name)}"
    ]


def not_times(name: str, cells: list[str]) -> list[str]:
    """For a column that the model knows as a time, and would take in any other form as well."""
    if not cells or type_of_strings(map(as_iso, cells)) == "time":
        return []
    return [
        f"{quoted(name)} is a time to the model, but {quoted(cells[0])} is learned as a category"
        " value; write it as 2026-03-01T22:15"
    ]
