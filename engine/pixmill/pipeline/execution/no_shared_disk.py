"""Runs shards on hosts that share no disk with the parent: each is written locally, and its files are sent back."""

import atexit
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pixmill.pipeline.decode.shards import DRAFT_SUFFIX, OUTCOMES
from pixmill.pipeline.decode.worker import ShardTask
from pixmill.pipeline.execution.remote import Requirements, run_isolated


class RemoteResult(NamedTuple):
    """A remote task's result, with the files that it wrote."""

    result: Any
    """The task's result, or its exception."""
    files: dict[str, bytes]

    def unpack(self, scratch: Path) -> Any:
        """Write the files into `scratch`, and return the result.

        The outcomes go last, since they mark the shard done.
        """
        for name in sorted(self.files, key=lambda name: OUTCOMES in name):
            (draft := scratch / f"{name}{DRAFT_SUFFIX}").write_bytes(self.files[name])
            draft.replace(scratch / name)
        return self.result


def run_without_shared_disk(
    needs: Requirements, function: Callable[..., Any], task: ShardTask
) -> RemoteResult | Exception:
    """Run a shard in this host's own scratch folder, and return its files with the result."""
    try:
        folder, files = _own_scratch(needs.token.name), {}
        result = run_isolated(needs, function, replace(task, job=replace(task.job, scratch=folder)))
        for path in folder.glob(f"{task.span.start}-{task.span.stop}.*"):
            if path.suffix != DRAFT_SUFFIX:
                files[path.name] = path.read_bytes()
            path.unlink()
    except OSError as error:
        return error
    return RemoteResult(result, files)


@cache
def _own_scratch(_run: str) -> Path:
    folder = tempfile.mkdtemp(prefix="pixmill-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
