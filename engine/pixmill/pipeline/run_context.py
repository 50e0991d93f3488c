"""Sets up and tears down a conversion or an append: its workers, its transaction, and its sources."""

import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixmill.base.addresses import is_remote
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable
from pixmill.base.errors import RunError
from pixmill.base.observer import Messages, Observer
from pixmill.pipeline.decode.stage import Workers
from pixmill.pipeline.execution.backends import choose_pool
from pixmill.pipeline.execution.governor import Governor
from pixmill.pipeline.progress import Progress
from pixmill.settings.command import Command
from pixmill.settings.options import Inputs, RunOptions
from pixmill.settings.recipe import Recipe
from pixmill.sources.description.syntax import Description
from pixmill.sources.exclusion import read_exclusions
from pixmill.sources.fs.access import one_view
from pixmill.sources.listing import Listing
from pixmill.sources.naming import TABLE_SUFFIXES, YAML_SUFFIXES, distinct_names
from pixmill.sources.report import ScanReport
from pixmill.sources.roots import Root
from pixmill.sources.scan import check_sources, scan
from pixmill.store.transaction import Transaction, check_output

if TYPE_CHECKING:
    from pixmill.pipeline.fetching import Fetcher

_KEPT = "Finished shards are kept: fix this, then run the same command to continue"


class Sources:
    """The sources that the user named, and the output folders that a scan must skip."""

    fetcher: "Fetcher | None" = None
    """Scans in place of a description, where the source is Python data."""

    def __init__(self, command: Command, inputs: Inputs, outputs: Collection[Path]) -> None:
        self._command, self._inputs, self._outputs = command, inputs, outputs
        self.unwanted = TextColumn.concatenate([TextColumn.of(()), *map(read_exclusions, inputs.exclude)])

    @property
    def keywords(self) -> Mapping[str, Any]:
        return self._inputs.keywords

    def named(self) -> dict[str, Path]:
        """Return the folders, archives and containers among the sources, by what a dataset calls them."""
        with one_view():
            roots = [Root(each.path) for each in check_sources(self._inputs.sources)] if self._inputs.sources else []
            if any(root.is_named(*TABLE_SUFFIXES, *YAML_SUFFIXES, b".xml") for root in roots):
                return {}
            return dict(zip(distinct_names(root.name for root in roots), (root.path for root in roots), strict=True))

    def scan(
        self, recipe: Recipe, known_classes: Collection[str] = (), stored: Sequence[Description] | None = None
    ) -> tuple[Listing, ScanReport]:
        """Scan the sources into a listing and a report. `stored` is a dataset's description, to read them by."""
        if self.fetcher:
            return self.fetcher.scan(recipe)
        inputs = self._inputs
        flags = inputs.labels, inputs.label_map, known_classes, self._command, inputs.masks
        return scan(inputs.sources, recipe, self._outputs, *flags, description=inputs.description, stored=stored)


@contextmanager
def open_run(
    name: str, inputs: Inputs, out: Path, options: RunOptions, observer: Observer
) -> Iterator[tuple[Sources, Transaction, Workers, Progress]]:
    """Start the workers and lock `out` for one run. Disk and memory errors inside it become `RunError`."""
    started, messages = time.monotonic(), Messages(observer)
    # A bucket is first asked in the scan, once the workers have been forked.
    local = [source for source in inputs.sources if not is_remote(source)]
    check_output(
        out,
        [Path(source) for source in check_sources(local)]
        if local or not (inputs.sources or inputs.data or inputs.description is not None)
        else [],
    )
    try:
        with (
            choose_pool(
                options, messages, not (local or inputs.data or inputs.description)
            ) as pool,  # First, so that no forked worker inherits the lock.
            Transaction(out, options.scratch) as transaction,
            closing(pool),  # Workers must be gone before the work folder is cleared up.
            Governor(options.memory, len(pool.workers), pool.pids) as governor,
        ):
            command = Command(
                name, [*inputs.sources, inputs.typed_out or out] if inputs.sources else (), inputs.keywords
            )
            sources = Sources(command, inputs, [transaction.out, *filter(None, [options.scratch])])
            progress = Progress(messages, governor, started)
            if inputs.data:
                from pixmill.pipeline.fetching import Fetcher

                if options.restart:
                    shutil.rmtree(transaction.fetched, ignore_errors=True)
                sources.fetcher = Fetcher(inputs, transaction.fetched, pool, partial(progress.advance, "scan"))
            yield sources, transaction, Workers(pool, governor, options), progress
            shutil.rmtree(transaction.fetched, ignore_errors=True)
    except OSError as error:
        raise RunError(f"{printable(str(error.filename or out))}: {error.strerror or error}. {_KEPT}") from error
    except MemoryError as error:
        raise RunError(f"{printable(out)}: the machine ran out of memory. {_KEPT}") from error
