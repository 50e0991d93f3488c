"""`pixmill.convert` and `pixmill.append`, which parse their keywords into a recipe and run options."""

import os
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pixmill.base.addresses import is_remote
from pixmill.base.observer import Observer
from pixmill.pipeline.conversion import run_conversion
from pixmill.pipeline.summary import Summary
from pixmill.settings.keywords import APPEND, CONVERT, with_keywords
from pixmill.settings.options import AppendOptions, Inputs, RunOptions
from pixmill.settings.request import RecipeRequest
from pixmill.settings.values import PathLike, Paths, SizeLike, parse_path
from pixmill.sources.classes import read_classes
from pixmill.store.consistent_reads import read_manifests
from pixmill.store.manifest import WORK_FOLDER

Asked = TypeVar("Asked")
Source = Paths | Iterable[Any] | Sized
"""Paths, a description, or Python data: a dataset, an iterable of images, or a dict of splits to those."""


@with_keywords(CONVERT)
def convert(source: Source, out: PathLike, *, observer: Observer | None = None, **keywords: Any) -> Summary:
    """Convert one source, or a list of them, into a dataset in the folder `out`.

    The source may also be a PyTorch or Hugging Face dataset, an iterable of `(image, label)`, or a dict of splits.
    The keywords mirror the flags of `pixmill convert`. `size` is N, "WxH" or a (W, H) tuple; a list of those makes a
    dataset for each. `size` and `fit` default to 32 and "stretch", or for a source with boxes to 640 and "letterbox".
    Raises `PixmillError` if the run fails, and keeps the finished shards for the next call.
    """
    request, options = parse_request(keywords), RunOptions.of(**keywords)
    return _run(run_conversion, parse_inputs(source, keywords), parse_path(out), request, options, observer)


def parse_inputs(source: Any, keywords: Mapping[str, Any]) -> Inputs:
    """Return what a run reads, whether `source` is paths, a description or Python data."""
    if isinstance(source, str | os.PathLike):
        return Inputs.of(source, **keywords)
    from pixmill.sources.python.datasets import find_data

    data, rest = find_data(source)
    return replace(Inputs.of(rest, **keywords), data=data)


def parse_request(keywords: Mapping[str, Any]) -> RecipeRequest:
    """Return the recipe that the keywords ask for."""
    classes = keywords.get("classes")
    return RecipeRequest.of(**{**keywords, "classes": None if classes is None else read_classes(classes)})


@with_keywords(APPEND)
def append(source: Source, out: PathLike, *, observer: Observer | None = None, **keywords: Any) -> Summary:
    """Add the new images of one source, or a list of them, to the dataset in `out`, with its stored recipe.

    The keywords mirror the flags of `pixmill append`. `summary.appended` counts what differed.
    """
    from pixmill.pipeline.appending.run import run_append

    append_options = AppendOptions.of(**keywords)
    options, folder = RunOptions.of(**keywords), parse_path(out)
    if not (is_remote(folder) or (folder / WORK_FOLDER).exists()):
        read_manifests(folder)  # Nothing is made in a folder that is no dataset.
    return _run(run_append, parse_inputs(source, keywords), folder, append_options, options, observer)


def _run(
    run: Callable[[Inputs, Path, Asked, RunOptions, Observer], Summary],
    inputs: Inputs,
    out: Path,
    asked: Asked,
    options: RunOptions,
    observer: Observer | None,
) -> Summary:
    listener = observer or Observer()
    if not is_remote(out):
        return run(inputs, out, asked, options, listener)
    from pixmill.pipeline.bucket_output import through_local_copy

    def run_in(inputs: Inputs, copy: Path, options: RunOptions) -> Summary:
        return run(inputs, copy, asked, options, listener)

    return through_local_copy(run_in, inputs, out, options, listener, appends=isinstance(asked, AppendOptions))


def generate_from_directory(
    raw_root: PathLike, output_dir: PathLike, img_size: SizeLike = 32, **options: Any
) -> Summary:
    """Convert one folder of class folders. It takes the same keywords as `convert`."""
    return convert(raw_root, output_dir, size=img_size, **options)
