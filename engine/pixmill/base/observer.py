"""Progress callbacks and messages. The library itself prints nothing."""

import logging
from dataclasses import dataclass

_log = logging.getLogger("pixmill")


@dataclass(frozen=True)
class Plan:
    """The size of a conversion and its resources, as known before the first image is decoded."""

    images: int
    classes: int
    output_bytes: int
    scratch_bytes: int
    workers: int
    memory: int
    decoders: tuple[str, ...]


class Observer:
    """Receives a run's progress. Subclass it and pass it to `convert`. By default, messages go to `logging`."""

    def planned(self, plan: Plan) -> None:
        _log.info("converting %d images with %d workers", plan.images, plan.workers)

    def advanced(self, stage: str, done: int, total: int, memory: int) -> None:
        """Report that `done` of `total` images have passed `stage`, with `memory` private bytes in use."""
        _log.debug("%s: %d of %d", stage, done, total)

    def noted(self, message: str) -> None:
        _log.info("%s", message)

    def warned(self, message: str) -> None:
        _log.warning("%s", message)


class Messages:
    """Forwards messages to an observer, and keeps each distinct warning for the summary."""

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self.warnings: list[str] = []

    def note(self, message: str) -> None:
        self.observer.noted(message)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self.observer.warned(message)
