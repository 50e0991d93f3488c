"""The settings that are not stored: what a run reads, and how it is carried out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pixmill.settings.declaration import SWITCH, Form, Group, check_fields, parse_fields, setting, whole
from pixmill.settings.recipe import layout_setting, upright_masks_setting
from pixmill.settings.source_options import source_splits_setting
from pixmill.settings.values import PathLike as PathLike
from pixmill.settings.values import Paths, RejectLimit, parse_path, parse_paths, parse_reject_limit
from pixmill.settings.values import parse_bytes as parse_bytes
from pixmill.system.machine import default_budget

MAX_WORKERS = 1024

_FILE = Form("FILE", parse_path, Path, accepts=PathLike)
_FILES = Form("FILE", parse_paths, list[Path], accepts=Paths)


@dataclass(frozen=True)
class Inputs:
    """The paths that a run reads. They stay out of the recipe, since a dataset holds no path of its machine."""

    sources: tuple[Path, ...]
    labels: tuple[Path, ...] = setting((), _FILES, Group.COMMON, "A label table; may be repeated.")
    label_map: Path | None = setting(None, _FILE, Group.READING, "The class name of each integer label.")
    exclude: tuple[Path, ...] = setting((), _FILES, Group.ROWS, "Keys to leave out, such as an audit's CSV.")
    masks: tuple[Path, ...] = setting(
        (),
        Form("DIR", parse_paths, list[Path], accepts=Paths),
        Group.READING,
        "The masks or outlines; may be repeated.",
    )
    keywords: Mapping[str, Any] = field(default_factory=dict)
    """All that the user gave, for hints to repeat."""
    typed_out: Path | None = None
    """For the same, where the run writes to a stand-in for it."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """In place of `sources`, the Python dataset or iterable of each split. The split "" stands for none."""
    description: Mapping[Any, Any] | None = None
    """In place of `sources`, a description as a dict."""

    @staticmethod
    def of(source: Paths | Mapping[Any, Any], **keywords: Any) -> "Inputs":
        paths, description = ((), source) if isinstance(source, Mapping) else (parse_paths(source), None)
        return Inputs(paths, keywords=keywords, description=description, **parse_fields(Inputs, keywords))


@dataclass(frozen=True)
class RunOptions:
    """The resources and limits of a run. None of them changes a byte of the dataset."""

    workers: int | None = setting(
        None, whole(1, MAX_WORKERS), Group.COMMON, "Processes that decode.", unset="all cores"
    )
    """None also follows the caller's `joblib.parallel_config`."""
    memory: int = setting(
        default_budget,
        Form("SIZE", partial(parse_bytes, "--memory"), accepts=int | str),
        Group.RUNNING,
        "The budget of all processes, such as 2G.",
        unset="half of what is free",
    )
    scratch: Path | None = setting(
        None, Form("DIR", parse_path, Path, accepts=PathLike), Group.RUNNING, "Where shards wait.", unset="in OUT"
    )
    scheduler: str | None = setting(None, Form("ADDRESS"), Group.RUNNING, "Decode on this Dask cluster.")
    max_rejects: RejectLimit = setting(
        RejectLimit(),
        Form("N|P%", parse_reject_limit, accepts=int | float | str),
        Group.RUNNING,
        "Fail past this many rejects.",
        unset="past both 10% and 100, most files, or a whole class",
    )
    restart: bool = setting(False, SWITCH, Group.COMMON, "Forget an interrupted run. Convert also replaces a dataset.")
    image_seconds: float = 120.0
    """The CPU time that one image may take."""

    @staticmethod
    def of(**keywords: Any) -> "RunOptions":
        return RunOptions(**parse_fields(RunOptions, keywords))

    def __post_init__(self) -> None:
        check_fields(self)


@dataclass(frozen=True)
class AppendOptions:
    new_classes: bool = setting(False, SWITCH, Group.COMMON, "Let the sources bring new classes.")
    sync: bool = setting(False, SWITCH, Group.COMMON, "Apply changed files, moves and edited boxes.")
    prune: bool = setting(False, SWITCH, Group.COMMON, "Delete the rows of files that are gone or excluded.")
    dry_run: bool = setting(False, SWITCH, Group.COMMON, "Say what would change, and change nothing.")
    layout: str | None = layout_setting(None)
    upright_masks: bool | None = upright_masks_setting()
    source_splits: tuple[str, ...] | None = source_splits_setting()

    @staticmethod
    def of(**keywords: Any) -> "AppendOptions":
        return AppendOptions(**parse_fields(AppendOptions, keywords))

    def __post_init__(self) -> None:
        check_fields(self)
