"""Runs a conversion or an append whose OUT is in a bucket: on a local copy, which is then pushed."""

import gc
import json
import shutil
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from pixmill.base.addresses import Address, is_remote
from pixmill.base.display import printable
from pixmill.base.errors import PixmillError, RunError, UsageError
from pixmill.base.observer import Observer
from pixmill.cloud.bucket import Changed
from pixmill.cloud.cache import cache_folder
from pixmill.pipeline.summary import Summary
from pixmill.settings.options import Inputs, RunOptions
from pixmill.store.files import replace_file
from pixmill.store.history import History
from pixmill.store.manifest import NAME, WORK_FOLDER
from pixmill.store.remote.layout import BucketDataset, Replaced, datasets_at, require_datasets
from pixmill.store.remote.pulling import pull_version
from pixmill.store.remote.pushing import push_over, refuse_unrelated_files
from pixmill.store.remote.transfer import Conflict
from pixmill.store.transaction import BusyError
from pixmill.system.files import retry_while_held
from pixmill.system.locks import Busy, try_lock

Run = Callable[[Inputs, Path, RunOptions], Summary]

_ATTEMPTS = 5
"""How often an append is tried while other writers keep committing first."""


def through_local_copy(
    run: Run, inputs: Inputs, out: Path, options: RunOptions, observer: Observer, appends: bool
) -> Summary:
    """Run on a local copy and push it. The copy stays until then, so the same command continues from any point.

    An append that another writer overtakes is run again on that writer's version, as if it had started later.
    """
    address = Address.of(out)
    for source in map(Address.of, filter(is_remote, inputs.sources)):
        if f"{source}/".startswith(f"{address}/"):
            raise UsageError(f"{printable(out)}: the output must not be or hold a source; choose a new prefix")
    home = (options.scratch or cache_folder()) / f"pixmill-output-{xxh3_64_hexdigest(str(address).encode())}"
    local = _LocalCopy(home, address, observer)
    with _locked(home, address):
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                summary = local.run_and_push(run, replace(inputs, typed_out=out), options, appends)
                break
            except (Changed, Conflict, Replaced):
                if not (appends and attempts_left):
                    raise local.overtaken(appends) from None
                observer.noted(f"another writer has changed {printable(out)}; appending to that version")
        _discard(home)

    def moved(path: Path) -> Path:
        return address.path / path.relative_to(local.copy)

    return replace(summary, out=address.path, datasets={moved(path): each for path, each in summary.datasets.items()})


class _LocalCopy:
    """The working folder of a run whose OUT is in a bucket.

    It holds the copy of the dataset, the bucket versions that the copy began from, and the last command that finished
    on it.
    """

    def __init__(self, home: Path, address: Address, observer: Observer) -> None:
        self._home, self._address, self._observer = home, address, observer
        self.copy, self._basis, self._done = home / "dataset", home / "basis", home / "done"

    def run_and_push(self, run: Run, inputs: Inputs, options: RunOptions, appends: bool) -> Summary:
        datasets = require_datasets(self._address) if appends else datasets_at(self._address)
        if not datasets:
            refuse_unrelated_files(self._address)
        replaces = options.restart and not appends
        self._prepare(datasets, appends, replaces)
        self._observer.noted(f"working in {printable(self.copy)} until the push")
        command = repr((inputs.sources, sorted(each for each in inputs.keywords.items() if each[0] != "restart")))
        restart = options.restart and not (self._done.exists() and self._done.read_text("utf-8") == command)
        try:
            summary = run(inputs, self.copy, replace(options, scratch=None, restart=restart))
        except PixmillError as error:
            if not (self._done.exists() or (self.copy / WORK_FOLDER).exists()):
                traceback.clear_frames(error.__traceback__)  # They hold maps of the copy's files.
                with suppress(OSError):
                    _discard(self._home)
            raise
        self._done.write_text(command, "utf-8")

        def may_discard(name: str, old: BucketDataset | None) -> bool:
            """Return whether the push may replace `old`.

            `--restart` allows that only for what was there when the command began.
            """
            return replaces and bool(old and name in datasets and old.manifest_bytes == datasets[name].manifest_bytes)

        push_over(self.copy, self._address, may_discard, self._observer)
        return summary

    def _prepare(self, datasets: dict[str, BucketDataset], appends: bool, replaces: bool) -> None:
        """Pull the version that the run builds on, if the copy lacks it.

        A pull never discards a conversion's own work.
        """
        basis = json.loads(self._basis.read_text()) if self._basis.exists() else None
        if basis and replaces:  # From now on, the copy is no version of what the bucket holds.
            replace_file(self._basis, b"{}")
        if basis is not None and (replaces or self._builds_on(datasets, basis) or not (basis or appends)):
            return
        if basis is not None and not datasets:
            _discard(self._home)
        self._home.mkdir(parents=True, exist_ok=True)
        self._basis.unlink(missing_ok=True)
        self._done.unlink(missing_ok=True)
        if pulls := bool(datasets and not replaces):
            _require_one_version(self._address, datasets)
            pull_version(datasets, self.copy, self._observer, replace=True)
        replace_file(self._basis, json.dumps({name: _version(datasets[name]) for name in datasets if pulls}).encode())

    def _builds_on(self, datasets: dict[str, BucketDataset], basis: dict[str, str]) -> bool:
        """Return whether the bucket holds what the copy began from, but for the sizes that have been pushed since."""
        return basis.keys() <= datasets.keys() and all(
            basis.get(name) == _version(each)
            or ((self.copy / name / NAME).exists() and History.read(self.copy / name).present == _version(each))
            for name, each in datasets.items()
        )

    def overtaken(self, appends: bool) -> RunError:
        where = printable(str(self._address))
        if appends:
            return RunError(f"{where}: other writers keep changing it, and their versions stand; append again later")
        if not self._done.exists():
            return RunError(f"{where}: was changed by another writer while it was read; run the same command again")
        return RunError(
            f"{where}: holds a dataset that this conversion did not begin from, and it stands; run the same "
            f"command with --restart to replace it, or keep both with `pixmill push {printable(self.copy)} ADDRESS`. "
            "Neither decodes anything again"
        )


def _version(dataset: BucketDataset) -> str:
    return History.parse(dataset.manifest_bytes).present


def _require_one_version(address: Address, datasets: dict[str, BucketDataset]) -> None:
    """Raise if a push has committed only some of the sizes."""
    sizes = {len(each.manifest.recipe.sizes) for each in datasets.values()}
    states = {(len(each.history.versions), repr(each.manifest.recipe)) for each in datasets.values()}
    if "" not in datasets and (len(states) > 1 or sizes != {len(datasets)}):
        raise RunError(
            f"{printable(str(address))}: its sizes are of different versions, so a push is under way or was cut off; "
            "let that command finish and repeat this one, or convert again with --restart"
        )


@contextmanager
def _locked(home: Path, address: Address) -> Iterator[None]:
    """Keep this machine's other runs out of the copy, from the pull until the push is done."""
    lock = home.with_suffix(".lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(try_lock(lock))
        except Busy:
            raise BusyError(f"{printable(str(address))}: another run is writing to it; wait for that one") from None
        except OSError as error:
            where = printable(home.parent)
            raise RunError(
                f"{where}: cannot be written ({error.strerror}); name another folder with --scratch"
            ) from None
        try:
            yield
        finally:
            with suppress(OSError):
                lock.unlink()


def _discard(home: Path) -> None:
    """Remove a copy by renaming it first, so that the next run cannot build on half of it."""
    shutil.rmtree(gone := home.with_suffix(".gone"), ignore_errors=True)
    gc.collect()
    retry_while_held(home.rename, gone)
    shutil.rmtree(gone)
