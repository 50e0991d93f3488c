"""Parses delimited text such as CSV, and detects the delimiter."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from pixmill.base import formats
from pixmill.base.errors import SourceError, UsageError
from pixmill.base.text import allow_long_cells, csv_fault, iter_lines
from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.tables.grid import Grid, Row
from pixmill.sources.tables.vocabulary import HEADER_WORDS, plain

PAIR, SPACE, NONE = "pair", " ", ""
"""Special delimiters. `PAIR` splits a line into an image name and a label, both of which may contain spaces."""

_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "pipe", SPACE: "space"}
_SAMPLE_LINES = 300
_ENDING = r"\.(?i:" + "|".join(extension.decode() for extension in formats.EXTENSIONS) + ")"
_PAIRS = [re.compile(pattern) for pattern in (r'"([^"]*)"\s+(.*)', rf"(.*?{_ENDING})(?:\s+|$)(.*)", r"(\S+)\s*(.*)")]
_WORD = re.compile(r'"((?:[^"\s][^"]*)?)"(?!\S)|(\S+)')

Evidence = Callable[[Sequence[str]], int]
"""Scores how well a column's cells match the names of the source's images."""


def text_grid(text: str, where: str, encoding: str, delimiter: str | None, evidence: Evidence, width: int = 0) -> Grid:
    if stated := re.match(r'"?sep=(.)"?[,;\t]*(?=\n)', text, re.IGNORECASE):  # Excel's hint.
        delimiter, text = delimiter or stated[1], text[stated.end() :]
    if delimiter is None:
        chosen = _detect(text, [*_NAMES, PAIR, NONE], evidence, width)
    else:
        chosen = {name: sign for sign, name in _NAMES.items()}.get(delimiter.lower(), delimiter.replace("\\t", "\t"))
        if len(chosen) != 1 or chosen in '"\n\r':
            raise UsageError(f"--delimiter takes one character, or {', '.join(_NAMES.values())}; got {delimiter!r}")
        chosen = _detect(text, [SPACE, PAIR], evidence, width) if chosen == SPACE else chosen
    form = f"{_NAMES.get(SPACE if chosen == PAIR else chosen, repr(chosen))}-separated" if chosen else "one column"
    rows = split_rows(iter_lines(text), SPACE if chosen == PAIR and width > 2 else chosen, where)
    if chosen == PAIR and width > 2:  # Of the columns that a description names, the last takes the rest of the line.
        rows = ((line, [*cells[: width - 1], " ".join(cells[width - 1 :])]) for line, cells in rows)
    grid = Grid.of(rows, where, f"{form} in {encoding}")
    if chosen == PAIR and grid.width == 2:
        _refuse_third_column(grid)
    return grid


def _refuse_third_column(grid: Grid) -> None:
    """Raise if a space-separated table seems to have more columns, which a label with spaces would swallow."""
    labels = [label.split() for label in grid.take(slice(_SAMPLE_LINES)).column(1)]
    has_splits = 2 * sum(len(words) > 1 and words[-1].lower() in SPLIT_NAMES for words in labels) > len(labels)
    is_header = plain(grid.row(0)[0]) in HEADER_WORDS and len(labels[0]) > 1 and plain(labels[0][0]) in HEADER_WORDS
    if has_splits or (is_header and plain("".join(labels[0])) not in HEADER_WORDS):
        row = max(range(len(labels)), key=lambda row: len(labels[row]))
        raise SourceError(
            f"{grid.place(row)}: spaces part its columns and also stand inside values; put quotes around those "
            "values, or part the columns with tabs"
        )


def split_rows(lines: Iterable[str], delimiter: str, where: str, strict: bool = True) -> Iterator[Row]:
    if delimiter in (PAIR, SPACE, NONE):
        for number, line in enumerate(map(str.strip, lines), 1):
            if line:
                yield number, _split_plain(line, delimiter)
        return
    allow_long_cells()
    padded = re.compile(rf'" +(?={re.escape(delimiter)}|$)')
    tidy = (padded.sub('"', line) if '" ' in line else line for line in lines)
    reader, number = csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield number, [_unwrap(cell) if cell.startswith(("=", "'")) else cell for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise SourceError(f"{where} line {number:,}: {csv_fault(error)}") from None


def _unwrap(cell: str) -> str:
    """Remove the wrapping of `="007"`, which keeps a spreadsheet from dropping zeros, and of `'007'`."""
    match = re.fullmatch(r"""="(.*)"\s*|'(.*)'\s*""", cell)
    return match[1] or match[2] or "" if match else cell


def _split_plain(line: str, delimiter: str) -> list[str]:
    if delimiter == SPACE:
        return [inside or word for inside, word in _WORD.findall(line)]
    cells = [line] if delimiter == NONE else next(match for rule in _PAIRS if (match := rule.fullmatch(line))).groups()
    return [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells]


def _detect(text: str, candidates: Sequence[str], evidence: Evidence, wanted: int) -> str:
    """Choose the best delimiter: by giving `wanted` columns, then by matching image names, then by equal row widths."""
    lines = [line[: 1 << 16] for line in islice(filter(str.strip, iter_lines(text)), _SAMPLE_LINES)]
    if sum(line.startswith("#") for line in lines) > 5:
        lines = [line for line in lines if not line.startswith("#")] or lines

    def merit(delimiter: str) -> tuple[bool, int, float]:
        rows = [cells for _, cells in split_rows(lines, delimiter, "", strict=False)]
        if delimiter == PAIR:
            rows = [[*filter(None, cells)] for cells in rows]
        widths = Counter(map(len, rows))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        if delimiter == SPACE:
            # Spaces inside names give rows of unequal width. A few title lines at the top are allowed.
            body = [*map(len, rows)]
            body = body[min(body.index(width), 5) :] if body else []
            if set(body) != {width}:
                return False, -1, 0
        if width < 2 and delimiter != NONE:
            return False, -1, 0
        columns = ([cells[number].strip() for cells in rows if len(cells) > number] for number in range(min(width, 64)))
        evenness = widths[width] / len(rows) if delimiter in _NAMES and delimiter != SPACE else 0.5
        return width == wanted, max(map(evidence, columns), default=0), evenness - (delimiter == NONE)

    return max(candidates, key=merit)
