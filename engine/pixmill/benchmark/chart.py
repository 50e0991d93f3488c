"""Draws a benchmark's results as a chart, for `--plot`."""

from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

from pixmill.base.display import counted, printable
from pixmill.base.errors import RunError, UsageError, install_hint
from pixmill.benchmark.results import Benchmark, ImageTimes

_SUFFIXES = (".png", ".svg", ".pdf")
_BLUE, _GREY = "#0b62a4", "#a9b1ba"
_STAGE_COLOURS = ("#e69f00", _BLUE, "#56b4e9", "#555555")


def check_chart(path: Path) -> None:
    """Raise if the chart could not be written to `path`. It is called before the timing, so that no time is wasted."""
    if path.suffix.lower() not in _SUFFIXES or path.is_dir():
        raise UsageError(f"--plot takes a file that ends in {', '.join(_SUFFIXES)}; got {printable(path)}")
    if not path.parent.is_dir():
        raise UsageError(f"{printable(path.parent)}: no such folder for --plot; make it, or choose another")
    if find_spec("matplotlib") is None:
        raise RunError(f"--plot needs matplotlib; {install_hint('plot')}")


def draw_chart(result: Benchmark, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.6), layout="constrained")
    figure.suptitle(f"{counted(result.images, 'image')} to {result.size[0]}x{result.size[1]}")
    speed, stages, scaling = (figure.add_subplot(1, 3, place) for place in (1, 2, 3))
    decoders = result.decoders[::-1]
    names = [decoder.name for decoder in decoders]

    rates = [decoder.images_per_second for decoder in decoders]
    labels = [f"{d.images_per_second:,.0f}" + (f" ({d.pooled_db:.0f} dB)" if d.pooled_db else "") for d in decoders]
    speed.bar_label(speed.barh(names, rates, color=[_GREY] * (len(names) - 1) + [_BLUE]), labels, padding=3)
    speed.set(xlabel="images a second, one worker", xlim=(0, 1.45 * max(rates)))

    ends = [0.0] * len(decoders)
    for stage, colour in zip(fields(ImageTimes), _STAGE_COLOURS, strict=True):
        times = [getattr(decoder.milliseconds, stage.name) for decoder in decoders]
        stages.barh(names, times, left=ends, color=colour, label=stage.name)
        ends = [end + time for end, time in zip(ends, times, strict=True)]
    stages.set(xlabel="milliseconds an image", xlim=(0, 1.05 * max(ends)))
    stages.legend(frameon=False, ncols=4, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1)

    counts = [str(step.workers) for step in result.scaling]
    rates = [step.images_per_second for step in result.scaling]
    scaling.plot(counts, rates, "o-", color=_BLUE, label=names[-1])
    reading = result.disk.images_per_second
    scaling.axhline(reading, color=_STAGE_COLOURS[0], linestyle="--", label=f"reading, {result.disk.cache} cache")
    scaling.set(xlabel="workers", ylabel="images a second", ylim=(0, 1.1 * max(reading, *rates)))
    scaling.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))

    for axes in (speed, stages, scaling):
        axes.spines[["top", "right"]].set_visible(False)
    try:
        figure.savefig(path, dpi=110)
    except OSError as error:
        raise RunError(f"{printable(path)}: cannot be written ({error.strerror}); choose another --plot") from None
