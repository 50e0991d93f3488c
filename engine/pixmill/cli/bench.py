"""The `pixmill bench` command."""

from dataclasses import asdict, astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pixmill.base.display import byte_size, counted, printable
from pixmill.cli.describe import breakdown
from pixmill.cli.flags import JsonFlag
from pixmill.cli.output import show, show_json, table
from pixmill.settings.recipe import FILTERS, FITS, Recipe, parse_sizes

if TYPE_CHECKING:
    from pixmill.benchmark.results import Benchmark

_CACHES = {
    "cold": "cold cache",
    "mixed": "partly from the cache, so the disk alone is slower",
    "warm": "no disk was seen at work: the files were cached, or lie in memory or on a network",
    "unknown": "this system does not say how much came from its cache",
}


def bench(
    source: Annotated[Path | None, Argument(metavar="[SRC]", help="[default: drawn pictures]")] = None,
    size: Annotated[str, Option(metavar="N|WxH", help="The size to resize to.")] = "32",
    fit: Annotated[str, Option(metavar="|".join(FITS), help="How an image meets the size.")] = "stretch",
    filter: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(FILTERS)}.")] = "lanczos",
    workers: Annotated[int | None, Option(metavar="N", help="The most to try.  [default: all cores]")] = None,
    count: Annotated[
        int | None, Option(metavar="N", help="Images to sample.  [default: what time allows, up to 1,000]")
    ] = None,
    seconds: Annotated[float, Option(metavar="N", help="About how long to take.")] = 20,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw a chart: .png, .svg or .pdf.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Time each decoder on a sample of your images.

    \b
      pixmill bench photos
      pixmill bench photos --size 224 --fit crop --plot speed.png
    """
    from pixmill.benchmark.chart import check_chart, draw_chart
    from pixmill.benchmark.run import check_outside, run_benchmark
    from pixmill.cli.progress import ProgressDisplay

    recipe = Recipe(sizes=parse_sizes(size), fit=fit, filter=filter)
    if plot:
        check_chart(plot)
    if plot and source:
        check_outside(plot, source, "choose another --plot")
    result = run_benchmark(source, recipe, workers, count, seconds, ProgressDisplay(quiet=as_json))
    if as_json:
        show_json(asdict(result))
    else:
        tables = [part(result) for part in (_decoders, _stages, _scaling, _conversion, _facts)]
        show("\n" + "\n\n".join(text for text in tables if text))
    if plot:
        draw_chart(result, plot)


def _rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _decoders(result: "Benchmark") -> str:
    rows = [["decoder", "images/s", "MB/s", "pooled dB", "worst dB", "peak memory", "files taken"]]
    for decoder in result.decoders:
        rates = map(_rate, (decoder.images_per_second, decoder.megabytes_per_second))
        fidelity = ("identical" if db is None else f"{db:.1f}" for db in (decoder.pooled_db, decoder.worst_db))
        taken = ", ".join(f"{count:,} {name}" for name, count in decoder.taken.items())
        rows.append([decoder.name, *rates, *fidelity, byte_size(decoder.peak_memory), taken])
    return table(rows, "<>>>>><")


def _stages(result: "Benchmark") -> str:
    rows = [["ms an image", "read", "decode", "resize", "write"]]
    for decoder in result.decoders:
        times = [f"{time:.3f}" for time in astuple(decoder.milliseconds)]
        if set(decoder.taken) == {"native"}:
            times[2] = "in decode"
        rows.append([decoder.name, *times])
    return table(rows, "<>>>>")


def _scaling(result: "Benchmark") -> str:
    rows = [[f"{result.decoders[0].name} workers", "images/s", "MB/s", "speed-up", "peak memory"]]
    for step in result.scaling:
        rates = map(_rate, (step.images_per_second, step.megabytes_per_second))
        rows.append([str(step.workers), *rates, f"{step.speedup:.2f}x", byte_size(step.peak_memory)])
    return table(rows, "<>>>>")


def _conversion(result: "Benchmark") -> str:
    if not (run := result.conversion):
        return ""
    times = (f"{seconds:.2f}" for seconds in (*run.stages.values(), run.seconds))
    head = f"convert, {counted(run.workers, 'worker')}"
    rows = [[head, *run.stages, "in all"], [f"seconds for {counted(run.images, 'image')}", *times]]
    return table(rows, "<" + ">" * (len(run.stages) + 1))


def _facts(result: "Benchmark") -> str:
    disk, (width, height) = result.disk, result.size
    origin = f"in {printable(result.source)}" if result.source else "drawn; photos are larger and slower"
    lines = [
        ("sample", f"{result.images:,} of {counted(result.source_images, 'image')} {origin}"),
        ("work", f"{byte_size(result.mean_bytes)} each, to {width}x{height} ({result.fit}, {result.filter})"),
        ("skipped", breakdown(result.skipped)),
        ("reading", f"{_rate(disk.images_per_second)} images/s, {_rate(disk.megabytes_per_second)} MB/s"),
        ("", f"({_CACHES[disk.cache]})"),
        ("limit", _verdict(result)),
    ]
    return table(lines, "<<")


def _verdict(result: "Benchmark") -> str:
    best = max(result.scaling, key=lambda step: step.images_per_second)
    need = f"{_rate(best.megabytes_per_second)} MB/s"
    if result.limit != "cpu":
        slower = "the disk" if result.limit == "disk" else "reading"
        return f"{slower}: {counted(best.workers, 'worker')} could take {need}"
    if result.disk.cache == "cold":
        return f"the CPU: reading is {result.disk.images_per_second / best.images_per_second:.1f}x as fast as decoding"
    return f"the CPU in this run; uncached, a disk that gives under {need} would be the limit"
