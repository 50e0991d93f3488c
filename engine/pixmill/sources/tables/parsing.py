"""Detects a table's file format, and parses its bytes into cells."""

import re

from pixmill.base.errors import SourceError
from pixmill.base.text import decode_text
from pixmill.sources.tables import matlab
from pixmill.sources.tables.delimited import Evidence, text_grid
from pixmill.sources.tables.dialects import block_rows, cvat_grid, dialect_grid, without_addresses
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.records import json_grid, xlsx_grid
from pixmill.sources.tables.vocabulary import BLOCKS


def read_grid(
    raw: bytes,
    where: str,
    evidence: Evidence,
    delimiter: str | None = None,
    encoding: str | None = None,
    width: int = 0,
) -> Grid:
    """Parse a table in any format. `evidence` scores cells as image names, and `width` is the column count if known."""
    if raw.startswith(matlab.MAGIC):
        return matlab.matlab_grid(raw, where)
    if raw.startswith(b"PK\x03\x04"):
        return xlsx_grid(raw, where, lambda grid: evidence(grid.cells[:20_000]) > 5)
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise SourceError(f"{where}: is an old or password-protected Excel file; save it as xlsx or CSV")
    text, encoding = decode_text(raw, where, encoding)
    if "#0\t" in text:  # Flickr numbers an image's captions.
        text = re.sub(r"(?m)^(\S+\.\w{3,4})#[0-9]+\t", r"\1\t", text)
    if delimiter is None and re.match(r'\s*(\{\s*["}\']|\[\s*[\[{"\]])', text):
        grid = dialect_grid(text, where) or json_grid(text, where, encoding)
    elif re.match(r"\s*<(\?xml|annotations?>)", text):
        grid = cvat_grid(text, where)
    elif BLOCKS.match(text[:4096]):
        grid = Grid.of(block_rows(text), where, f"lines below names in {encoding}")
    else:
        grid = text_grid(text, where, encoding, delimiter, evidence, width)
    return without_addresses(grid, evidence)
