"""Parses tables in MATLAB files, as the Stanford and Oxford datasets have them."""

import io
import warnings
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import numpy as np

from pixmill.base.errors import SourceError, install_hint
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.records import cell_text

MAGIC = b"MATLAB "

_Columns = dict[str, list[str]]


def read_columns(raw: bytes, where: str) -> _Columns:
    """Return each vector of the file as a column, and each field of a vector of structs."""
    try:
        from scipy.io import loadmat
    except ImportError:
        raise SourceError(f"{where}: is a MATLAB file; {install_hint('mat')}") from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            stored = loadmat(io.BytesIO(raw), squeeze_me=True)
    except Exception as error:  # SciPy passes on whatever its parsers raise.
        raise SourceError(f"{where}: is damaged, or from MATLAB 7.3 or later; save it with -v7, or as CSV") from error
    vectors: dict[str, Any] = {}
    for name, value in stored.items():
        if isinstance(value, np.ndarray) and value.ndim == 1:
            vectors.update({field: value[field] for field in value.dtype.names} if value.dtype.names else {name: value})
    return {name: [*map(_text, vector.tolist())] for name, vector in vectors.items()}


def _text(value: Any) -> str:
    return cell_text(value.tolist() if isinstance(value, np.ndarray) else value).strip()


def matlab_grid(raw: bytes, where: str) -> Grid:
    """Return a column for each vector. Shorter ones end in empty cells."""
    columns = read_columns(raw, where)
    grid = Grid.of(enumerate(zip_longest(*columns.values(), fillvalue=""), 1), where, "MATLAB")
    return replace(grid, header=tuple(columns), unit="record")
