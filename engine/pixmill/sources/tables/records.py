"""Parses tables whose cells have types: JSON Lines, JSON and xlsx."""

import io
import json
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pixmill.base.display import byte_size, examples, quoted
from pixmill.base.errors import SourceError, install_hint
from pixmill.base.text import iter_lines
from pixmill.sources.tables.grid import MAX_COLUMNS, MAX_TABLE_BYTES, Grid, Row

MAX_SHEET_ROWS = 1 << 20


def cell_text(value: object, keeps_lists: bool = False) -> str:
    """Return a value as a cell.

    A list of one is its item, unless `keeps_lists`. Longer lists stay lists, so that they are refused as labels.
    """
    if keeps_lists and isinstance(value, list | tuple | set):
        return json.dumps([*value], ensure_ascii=False, default=str)
    if isinstance(value, list) and len(value) < 2:
        value = value[0] if value else None
    if value is None:
        return ""
    if isinstance(value, bool) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)


def flatten(record: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """Flatten nested dicts. A nested field is named by its path, as in `meta.label`."""
    flat: dict[str, object] = {}
    for name, value in record.items():
        flat.update(flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value})
    return flat


def json_grid(text: str, where: str, encoding: str) -> Grid:
    """Parse JSON Lines, a list of objects, or one object from images to labels."""
    columns: dict[str, int] = {}

    def rows() -> Iterator[Row]:
        for line, record in _records(text, where):
            if isinstance(record, dict):
                flat = flatten(record)
                if len(columns) <= MAX_COLUMNS:
                    for name in flat:
                        columns.setdefault(name, len(columns))
                yield line, [cell_text(flat.get(name)) for name in columns]
            else:
                yield line, list(map(cell_text, record if isinstance(record, list) else [record]))

    try:
        grid = Grid.of(rows(), where, f"JSON in {encoding}")
    except RecursionError:
        raise SourceError(f"{where}: its JSON nests too deeply; keep the image and its label") from None
    return replace(grid, header=tuple(columns) or None)


def _records(text: str, where: str) -> Iterator[tuple[int, Any]]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for name, value in pairs:
            if record.setdefault(name, value) != value:
                raise SourceError(f"{where} line {line:,}: gives {quoted(name)} two values; keep one")
        return record

    decoder, line, position = json.JSONDecoder(object_pairs_hook=unique), 1, 0
    first = text.lstrip()[:4096]
    is_list = first.startswith("[") and first[1:].lstrip().startswith(("{", "[", "]"))
    if is_list:
        position = text.index("[") + 1
        line += text.count("\n", 0, position)
    is_first = True
    while True:
        while position < len(text) and (text[position].isspace() or text[position] == ","):
            line, position = line + (text[position] == "\n"), position + 1
        if is_list and text.startswith("]", position):
            is_list, position = False, position + 1
            continue
        if position == len(text) and not is_list:
            return
        try:
            record, end = decoder.raw_decode(text, position)
        except ValueError as error:
            line, cause = getattr(error, "lineno", line), getattr(error, "msg", "a number is too long")
            raise SourceError(f"{where} line {line:,}: is not valid JSON ({cause}); fix it") from None
        if is_first and not is_list and isinstance(record, dict) and not text[end:].strip() and _is_mapping(record):
            yield from _mapping_rows(record, text[position:end], line)
        else:
            yield line, record
        line, position, is_first = line + text.count("\n", position, end), end, False


def _is_mapping(record: dict[str, Any]) -> bool:
    """Return whether an object's keys are mostly ids or paths, and so not names of fields."""
    return 2 * sum(any(sign in name for sign in "./0123456789") for name in record) > len(record)


def _mapping_rows(record: dict[str, Any], text: str, line: int) -> Iterator[tuple[int, Any]]:
    is_spread = sum(1 for _ in iter_lines(text)) == len(record) + 2
    for number, (name, value) in enumerate(record.items(), 1):
        yield line + number * is_spread, {"image": name, **(value if isinstance(value, dict) else {"label": value})}


def xlsx_grid(raw: bytes, where: str, names_images: Callable[[Grid], bool]) -> Grid:
    """Parse the one sheet that has cells, or else the one that names images."""
    try:
        import openpyxl
    except ImportError:
        raise SourceError(f"{where}: is an Excel file; save it as CSV, or {install_hint('xlsx')}") from None
    try:
        with zipfile.ZipFile(io.BytesIO(raw)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise SourceError(f"{where}: unpacks to over {byte_size(MAX_TABLE_BYTES)}; save it as CSV")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, data_only=True, keep_links=False)
            grids = {s.title: Grid.of(_sheet_rows(s), where, f"the sheet {quoted(s.title)}") for s in book.worksheets}
    except (SourceError, MemoryError):
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise SourceError(f"{where}: is no xlsx workbook, or a damaged one; save it again, or as CSV") from error
    filled = [title for title, grid in grids.items() if len(grid)]
    fitting = [title for title in filled if len(filled) == 1 or names_images(grids[title])]
    if len(fitting) != 1:
        sheets = examples(fitting or grids, len(fitting or grids), 8)
        cause = "several sheets name" if fitting else "no sheet names"
        raise SourceError(f"{where}: {cause} the source's images ({sheets}); save the right one as CSV")
    return grids[fitting[0]]


def _sheet_rows(sheet: Any) -> Iterable[Row]:
    sheet.reset_dimensions()  # Some programs state a size that leaves rows out.
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if line > MAX_SHEET_ROWS:
            raise ValueError("more rows than a sheet can have")
        yield line, [_shown(cell) for cell in cells]


def _shown(cell: Any) -> str:
    """Return a cell as the sheet displays it: the id 007 is the number 7 with the format 000."""
    text = cell_text(cell.value)
    if text.isdigit() and set(cell.number_format or "-") == {"0"}:
        return text.zfill(len(cell.number_format))
    return text
