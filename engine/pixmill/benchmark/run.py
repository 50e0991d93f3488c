"""Runs one benchmark: picks a sample, times reading, the decoders and the worker counts, and then a conversion."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pixmill.base.display import counted, printable
from pixmill.base.errors import RunError, SourceError, UsageError
from pixmill.base.faults import Rejected
from pixmill.base.observer import Messages, Observer
from pixmill.benchmark import contest, disk, sampling
from pixmill.benchmark.results import (
    Benchmark,
    ConversionResult,
    DecoderResult,
    ImageTimes,
    ScalingResult,
    decibels,
    find_limit,
)
from pixmill.benchmark.spool import Spool
from pixmill.benchmark.trials import Contestant
from pixmill.imaging import build
from pixmill.imaging.sample import draw_sample
from pixmill.pipeline.api import convert
from pixmill.pipeline.execution.governor import affordable_workers
from pixmill.pipeline.execution.pool import Pool, is_death
from pixmill.settings.options import MAX_WORKERS
from pixmill.settings.recipe import Recipe, check_whole
from pixmill.sources.scan import check_sources, scan
from pixmill.system import machine

MAX_COUNT = 100_000
MAX_SECONDS = 3600
_USUAL_COUNT = 1000
_USUAL_BYTES = 256 << 20
_DRAWN_COUNT = 400
_DRAWN_SIZE = (500, 375)
# The shares of the time. Starting processes takes the rest.
_READ, _SCREEN, _DECODERS, _WORKERS = 0.15, 0.1, 0.45, 0.25


def run_benchmark(
    source: Path | None,
    recipe: Recipe,
    workers: int | None = None,
    count: int | None = None,
    seconds: float = 20,
    observer: Observer | None = None,
) -> Benchmark:
    """Time `source`, or generated images, at the recipe's one size.

    The sample is `count` images, or what time allows.
    """
    wanted = machine.usable_cores() if workers is None else check_whole("--workers", workers, 1, MAX_WORKERS)
    if count is not None:
        check_whole("--count", count, 1, MAX_COUNT)
    if not 0 < seconds <= MAX_SECONDS:
        raise UsageError(f"--seconds takes a time above 0 and up to {MAX_SECONDS:,}; got {seconds:g}")
    if source is not None:
        check_sources([source])
        check_outside(Path(tempfile.gettempdir()), source, "set TMPDIR to another folder")
    with _plain_errors(), tempfile.TemporaryDirectory(prefix="pixmill-bench-") as name:
        messages, folder = Messages(observer or Observer()), source or Path(name, "drawn")
        _warn_if_busy(wanted, messages)
        if source is None:
            messages.note("drawing a sample; name a folder to time your own images")
            draw_sample(folder, count or _DRAWN_COUNT, size=_DRAWN_SIZE)
        result = _measure(folder, Spool(Path(name)), recipe, wanted, count, seconds, messages)
    return result if source else replace(result, source=None)


def check_outside(path: Path, source: Path, advice: str) -> None:
    if path.resolve().is_relative_to(source.resolve()):
        raise UsageError(
            f"{printable(path)} lies in the source {printable(source)}, which is never written to; {advice}"
        )


def _warn_if_busy(workers: int, messages: Messages) -> None:
    loads = machine.core_loads(0.2)
    idle = len(loads) - sum(loads)
    if idle < 0.7 * min(workers, len(loads)):
        messages.warn(f"other programs leave {idle:.1f} of {counted(len(loads), 'core')} idle, so speeds will be low")


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = printable(str(error.filename or tempfile.gettempdir()))
        raise RunError(
            f"{where}: {error.strerror or error}; set TMPDIR to a folder with room, or lower --count"
        ) from error
    except Rejected as error:
        raise RunError(
            f"an image that --exact decodes failed in another decoder ({error}); try another --count"
        ) from error
    except Exception as error:
        if not is_death(error) and not isinstance(error, MemoryError):
            raise
        raise RunError("a worker was killed or ran out of memory; lower --workers or --size") from error


def _measure(
    source: Path, spool: Spool, recipe: Recipe, wanted: int, count: int | None, seconds: float, messages: Messages
) -> Benchmark:
    versions, budget = build.available(), machine.default_budget()
    names = tuple(versions)
    contestants = [Contestant(name, recipe, names[place:]) for place, name in enumerate(names)]
    contestants.append(Contestant("exact", replace(recipe, exact=True), ("pillow",)))
    patience = math.inf if count else seconds

    with Pool(affordable_workers(wanted, budget)) as pool:
        listing, _ = scan([source], recipe, is_for_dataset=False)
        most_bytes = None if count else _USUAL_BYTES
        sample = listing.parcel(sampling.choose(listing.sizes, count or _USUAL_COUNT, most_bytes, recipe.row_bytes))
        source_images = len(listing)
        del listing
        messages.note(f"reading a sample of {counted(source_images, 'image')}")
        for future in [worker.submit(_load_code) for worker in pool.workers]:
            future.result()
        disk.forget(source, sample)
        first_read, reached = disk.time_first_read(sample, pool.workers, _READ * patience)
        copied = disk.copy_sample(sample.parcel(reached), spool, _READ * patience)
        spooled = list(copied.sizes)
        order = [spooled[place] for place in sampling.shuffled(len(spooled))]
        numbers, skipped = contest.screen_sample(pool, contestants[-1], spool, order, _SCREEN * patience)
    skipped += copied.skipped
    if not numbers:
        raise SourceError(f"{printable(source)}: no image of the sample decodes ({_reasons(skipped)}); check the files")
    mean_bytes = sum(copied.sizes[number] for number in numbers) / len(numbers)

    messages.note(f"timing {', '.join(names)} and exact on {counted(len(numbers), 'image')}")
    scores = contest.race_decoders(contestants, spool, numbers, _DECODERS * seconds)
    around = ImageTimes(1000 * copied.seconds_each, 0, 0, 1000 * disk.time_write(spool, numbers))
    decoders = [
        _decoder_result(contestant.name, versions[contestant.decoders[0]], score, mean_bytes, around)
        for contestant, score in zip(contestants, scores, strict=True)
    ]

    most = max(1, min(wanted, budget // decoders[0].peak_memory))
    if most < wanted:
        messages.warn(f"the free memory has room for {counted(most, 'worker')}")
    messages.note(f"timing {names[0]} on up to {counted(most, 'worker')}")
    rate = decoders[0].images_per_second
    steps = contest.race_workers(contestants[0], spool, numbers, most, _WORKERS * seconds, rate)
    scaling = [
        ScalingResult(workers, speedup, rate * speedup, rate * speedup * mean_bytes / 1e6, memory)
        for workers, (speedup, memory) in steps.items()
    ]
    messages.note("converting the sample")
    return Benchmark(
        source=str(source),
        source_images=source_images,
        images=len(numbers),
        mean_bytes=mean_bytes,
        skipped=dict(skipped.most_common()),
        size=recipe.sizes[0],
        fit=recipe.fit,
        filter=recipe.filter,
        decoders=decoders,
        scaling=scaling,
        conversion=_time_conversion(spool, numbers, recipe, most),
        disk=first_read,
        limit=find_limit(first_read, scaling),
        warnings=messages.warnings,
    )


def _load_code() -> None:
    """Do nothing. Unpickling this makes a worker import the package, which must happen before the timed read."""


def _reasons(skipped: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())


def _decoder_result(
    name: str, version: str, score: contest.Score, mean_bytes: float, around: ImageTimes
) -> DecoderResult:
    rate = len(score.errors) / score.seconds
    return DecoderResult(
        name=name,
        version=version,
        taken=dict(score.taken.most_common()),
        images_per_second=rate,
        megabytes_per_second=rate * mean_bytes / 1e6,
        pooled_db=decibels(sum(score.errors) / len(score.errors)),
        worst_db=decibels(max(score.errors)),
        peak_memory=score.peak_memory,
        milliseconds=replace(
            around, decode=1000 / rate * (1 - score.resize_share), resize=1000 / rate * score.resize_share
        ),
    )


class _Silent(Observer):
    def warned(self, message: str) -> None:
        """Drop the warning. It would be about the copy's one class and its splits, which are not the user's."""


def _time_conversion(spool: Spool, numbers: Sequence[int], recipe: Recipe, workers: int) -> ConversionResult | None:
    """Time a real conversion of the sample, which shows what a run takes besides decoding.

    It moves the files out of the spool. Returns None if the sample is stored pixels and has no image file.
    """
    source, out = spool.folder / "source", spool.folder / "out"
    if not spool.move_files(numbers, source / "sample"):
        return None
    summary = convert(
        source, out, size=recipe.sizes[0], fit=recipe.fit, filter=recipe.filter, workers=workers, observer=_Silent()
    )
    return ConversionResult(summary.kept, summary.workers, summary.seconds, summary.stages)
