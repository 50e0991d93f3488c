"""The file endings of sources, and the names that are derived from paths."""

import os
from collections.abc import Container, Iterable
from itertools import count
from pathlib import Path

from pixmill.base.columns import decode
from pixmill.system.paths import rootless

ARCHIVE_SUFFIXES = tuple(b".zip .tar .tar.gz .tgz .tar.bz2 .tbz2 .tbz .tar.xz .txz .tar.zst .tar.zstd .tzst".split())
PARQUET_SUFFIXES = (b".parquet", b".parq")
TABLE_SUFFIXES = tuple(b".csv .tsv .txt .lst .list .jsonl .ndjson .json .xlsx .xlsm .xls .ods .mat".split())
YAML_SUFFIXES = (b".yaml", b".yml")


def distinct_names(names: Iterable[str]) -> tuple[str, ...]:
    """Make names unique by adding a number to each repeat."""
    distinct: dict[str, None] = {}
    counts: dict[str, int] = {}
    for base in names:
        name = base
        while name in distinct:
            counts[base] = counts.get(base, 1) + 1
            name = f"{base}-{counts[base]}"
        distinct[name] = None
    return tuple(distinct)


def free_name(name: str, taken: Container[str]) -> str:
    """Return a source's name, or the first of `name~2`, `name~3` and so on that is not taken."""
    choices = (f"{name}~{turn}" if turn > 1 else name for turn in count(1))
    return next(choice for choice in choices if choice not in taken)


def archive_stem(name: str) -> str:
    suffix = next((suffix for suffix in map(decode, ARCHIVE_SUFFIXES) if name.lower().endswith(suffix)), "")
    return name[: len(name) - len(suffix)] or name


def label_folder(folder: str) -> str:
    """Return YOLO's label folder for a folder of images: the last `images` in the path becomes `labels`."""
    before, found, after = f"/{folder}/".rpartition("/images/")
    return f"{before}/labels/{after}".strip("/") if found else folder


def from_root(path: Path) -> str:
    """Return the absolute path without its first slash."""
    return rootless(os.path.abspath(path))


def image_key(key: str) -> str:
    """Return the key of the image that a crop was cut from."""
    return key.rpartition("#")[0]
