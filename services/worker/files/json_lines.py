"""JSON Lines files.

DuckDB reads every JSON number with a fraction as a float, which changes long ones. So it is given
a copy of the file in which each value is a string that holds the text as it was written.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import DecodeError, Raw, ValidationError, json

from ....events.jobs import LoadJob
from ..execution import StopSignal
from .text_table import MAX_COLUMNS, BadFile, TextTable, check_names, lines, quoted, text_columns

_OBJECT = json.Decoder(dict[str, Raw])
# By the first byte of a value. Numbers, true and false are literals.
_TYPES: dict[int, Literal["literal", "string", "nested"]] = {
    ord('"'): "string",
    ord("{"): "nested",
    ord("["): "nested",
}
_ONE_A_LINE = "JSON Lines has one whole object on each line"


def read_json_lines(path: Path, job: LoadJob, stop: StopSignal) -> TextTable:
    def objects() -> Iterator[tuple[int, dict[str, Raw]]]:
        for number, line in enumerate(lines(path, job.encoding, stop), 1):
            if number <= job.skip or not line.strip():
                continue
            try:
                yield number, _OBJECT.decode(line)
            except ValidationError:
                raise BadFile(f"it is not an object. {_ONE_A_LINE}", number) from None
            except (DecodeError, RecursionError) as error:
                raise BadFile(f"{error}. {_ONE_A_LINE}", number) from None

    def line_of(index: int, value: str) -> int | None:
        for number, values in objects():
            text = bytes(values.get(names[index], b"")).decode()
            if (json.decode(text) if text.startswith('"') else text).strip() == value:
                return number
        return None

    # Each key's column in the copy, and the types that its values had.
    found: dict[str, tuple[str, set[Literal["literal", "string", "nested"]]]] = {}
    copy = path.with_name("texts.jsonl")
    with copy.open("wb") as file:
        for number, values in objects():
            texts: dict[str, Raw | str] = {}
            for name, value in values.items():
                if name not in found:
                    found[name] = f"c{len(found)}", set()
                    if len(found) > MAX_COLUMNS:
                        check_names([*found], number)
                column, types = found[name]
                if (text := bytes(value)) != b"null":
                    types.add(type := _TYPES.get(text[0], "literal"))
                    texts[column] = value if type == "string" else text.decode()
            file.write(json.encode(texts) + b"\n")
    names = [*found]
    check_names(names, None)
    relation = (
        f"read_json({quoted(str(copy))}, format = 'newline_delimited', records = true,"
        " hive_partitioning = false,"
        f" columns = {text_columns([column for column, _ in found.values()])})"
    )
    return TextTable(
        names,
        relation,
        line_of,
        json_types={
            index: "mixed" if len(types) > 1 else next(iter(types), "string")
            for index, (_, types) in enumerate(found.values())
        },
    )
