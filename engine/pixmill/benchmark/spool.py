"""A copy of the sample in a temporary folder, so that a decoder's time does not depend on the source's disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Pixels


@dataclass(frozen=True)
class Spool:
    """Stores each sampled image by its number, with its exactly decoded row to compare against."""

    folder: Path

    def put(self, number: int, content: bytes | Pixels) -> None:
        if isinstance(content, bytes):
            self._path(number, "image").write_bytes(content)
        else:
            np.save(self._path(number, "npy"), content)

    def get(self, number: int) -> bytes | Pixels:
        encoded = self._path(number, "image")
        content: bytes | Pixels = encoded.read_bytes() if encoded.exists() else np.load(self._path(number, "npy"))
        return content

    def put_reference(self, number: int, row: Pixels) -> None:
        self._path(number, "row").write_bytes(row.tobytes())

    def reference(self, number: int) -> Pixels:
        """Return the image's row as `--exact` decodes it, flattened."""
        return np.frombuffer(self._path(number, "row").read_bytes(), np.uint8)

    def move_files(self, numbers: Sequence[int], folder: Path) -> int:
        """Move the image files among `numbers` to `folder`, and count them.

        All are named `.jpg`, since decoders go by content.
        """
        folder.mkdir(parents=True)
        paths = [path for number in numbers if (path := self._path(number, "image")).exists()]
        for path in paths:
            path.rename(folder / f"{path.stem}.jpg")
        return len(paths)

    def _path(self, number: int, kind: str) -> Path:
        return self.folder / f"{number}.{kind}"
