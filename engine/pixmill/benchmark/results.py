"""The results of a benchmark. The field names are the keys of `pixmill bench --json`."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class ImageTimes:
    """Milliseconds per image on one core. The native kernel resizes as it decodes, so all its time is `decode`."""

    read: float
    decode: float
    resize: float
    write: float


@dataclass(frozen=True)
class DecoderResult:
    """The speed and accuracy of one worker's decoding and resizing, with `name` as the preferred decoder."""

    name: str
    version: str
    taken: dict[str, int]
    """How many images each decoder actually handled."""
    images_per_second: float
    megabytes_per_second: float
    pooled_db: float | None
    """PSNR against `exact`, or None where no pixel differs."""
    worst_db: float | None
    peak_memory: int
    milliseconds: ImageTimes


@dataclass(frozen=True)
class ScalingResult:
    """The speed and memory at one worker count."""

    workers: int
    speedup: float
    images_per_second: float
    megabytes_per_second: float
    peak_memory: int


@dataclass(frozen=True)
class DiskResult:
    """The speed of the first read of the sample, by all workers at once."""

    images_per_second: float
    megabytes_per_second: float
    uncached_share: float | None
    """The part of the bytes that the system fetched from a disk, or None where it does not count them."""
    cache: str
    """`cold`, `mixed`, `warm` or `unknown`."""


@dataclass(frozen=True)
class ConversionResult:
    """The time that `convert` took on a copy of the sample."""

    images: int
    workers: int
    seconds: float
    stages: dict[str, float]
    """The seconds of each stage."""


@dataclass(frozen=True)
class Benchmark:
    """Everything that `pixmill bench` measured."""

    source: str | None
    """None if the sample was generated."""
    source_images: int
    images: int
    """The number of readable images that were timed."""
    mean_bytes: float
    skipped: dict[str, int]
    size: tuple[int, int]
    fit: str
    filter: str
    decoders: list[DecoderResult]
    """In order of preference, then `exact`."""
    scaling: list[ScalingResult]
    """The first decoder's speed at each worker count."""
    conversion: ConversionResult | None
    disk: DiskResult
    limit: str
    """The bottleneck: `cpu` or `disk`, or `reading` if reading is slower although no disk activity was seen."""
    warnings: list[str]


def decibels(mean_squared_error: float) -> float | None:
    return 10 * math.log10(255**2 / mean_squared_error) if mean_squared_error else None


def cache_state(uncached_share: float | None) -> str:
    if uncached_share is None:
        return "unknown"
    return "cold" if uncached_share >= 0.8 else "mixed" if uncached_share >= 0.1 else "warm"


def find_limit(disk: DiskResult, scaling: list[ScalingResult]) -> str:
    if disk.images_per_second >= max(step.images_per_second for step in scaling):
        return "cpu"
    return "disk" if disk.cache in ("cold", "mixed") else "reading"
