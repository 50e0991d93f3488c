"""`DataLoader`: chooses where the batches of an epoch are made, and leaves the rest to PyTorch's own iterators."""

import operator
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, TypeVar

import torch
from torch.utils.data import DataLoader as TorchDataLoader
from torch.utils.data import default_collate

from pixmill.torch.dropin.batches import Batches, Collate, Task, batch_memory, collate_stacked
from pixmill.torch.dropin.readers import origin
from pixmill.torch.dropin.stand_in import StandIn
from pixmill.torch.dropin.threads import ThreadedBatches
from pixmill.train.buffers import GrowingPool
from pixmill.train.transforms.form import NotNative

Sample = TypeVar("Sample", covariant=True)

_SEEDERS = (
    "lightning.fabric.utilities.seed.pl_worker_init_function",
    "lightning_fabric.utilities.seed.pl_worker_init_function",
    "timm.data.loader._worker_init",
)
"""Each `worker_init_fn` that only seeds the global generators, which native steps do not use."""
_WORKER_OPTIONS = (
    "num_workers",
    "timeout",
    "worker_init_fn",
    "multiprocessing_context",
    "prefetch_factor",
    "persistent_workers",
    "in_order",  # Older releases of PyTorch lack it.
)


class DataLoader(TorchDataLoader, Generic[Sample]):
    """Takes the place of `torch.utils.data.DataLoader`, with the same arguments, order and structure of batches.

    It decodes and transforms natively for torchvision's `ImageFolder`, `CIFAR10` and `CIFAR100`, timm's folder dataset,
    pixmill's datasets, and `Subset` and `ConcatDataset` of them. A step that it does not know runs as it is in Python,
    and a dataset that it does not know gets PyTorch's own loader. It reads the dataset at the start of each epoch.
    """

    _iterator: Any

    @property
    def dataset(self) -> Any:
        """The dataset that was given."""
        dataset = self.__dict__["dataset"]
        return StandIn(dataset) if _is_read_by_accelerate() and self._batches() else dataset

    @dataset.setter
    def dataset(self, dataset: Any) -> None:
        self.__dict__["dataset"] = dataset  # Lightning finds a loader's arguments there.

    @property
    def collate_fn(self) -> Any:
        """The function that was given, or PyTorch's default."""
        collate = self.__dict__["collate_fn"]
        return collate_stacked if collate is default_collate and _is_read_by_accelerate() else collate

    @collate_fn.setter
    def collate_fn(self, collate: Collate) -> None:
        self.__dict__["collate_fn"] = collate

    @property
    def is_native(self) -> bool:
        """Whether the kernels decode each image and run every step of its transform."""
        return bool((batches := self._batches()) and batches.is_native)

    def explain(self) -> str:
        """Return a line for each step, which says where it runs and, if that is in Python, why."""
        try:
            batches = Batches(self.dataset)
        except NotNative as reason:
            return f"Python  {reason}\nPyTorch's own loader makes the batches."
        collate = [] if self.collate_fn is default_collate else ["Python  collate_fn"]
        if not self.num_workers:
            place = "Each batch is made in this process when it is asked for."
        elif cause := self._need_for_processes(batches):
            place = f"Worker processes make the batches, because {cause}."
        else:
            place = "Threads make the batches."
        return "\n".join([*batches.explain(), *collate, place])

    def __iter__(self) -> Any:
        if not (batches := self._batches(1 if self.num_workers else torch.get_num_threads())):
            if isinstance(self._iterator, _Run):
                self._iterator = None
            return super().__iter__()
        run = self._begin_epoch()
        collate = self.collate_fn if self.batch_sampler is not None else partial(_convert_one, self.collate_fn)
        if not self.num_workers:
            return iter(self._driver(run, _Applied(partial(batches.make, collate=collate)), run.tasks, self.timeout))
        if self._need_for_processes(batches):
            return self._in_processes(run, batches, collate)
        run.workers = None
        return self._on_threads(run, batches)

    @cached_property
    def _memory(self) -> GrowingPool:
        return batch_memory()

    def _batches(self, helpers: int = 1) -> Batches | None:
        try:
            return Batches(self.dataset, helpers, self._memory)
        except NotNative:
            return None

    def _need_for_processes(self, batches: Batches) -> str:
        """Return why threads cannot make the batches, or "" if they can."""
        if not batches.is_native:
            return "some steps run in Python"
        if self.batch_sampler is None or self.collate_fn is not default_collate or not batches.can_stack:
            return "they are collated in Python"
        if self.worker_init_fn and origin(getattr(self.worker_init_fn, "func", self.worker_init_fn)) not in _SEEDERS:
            return "worker_init_fn needs a process to run in"
        return ""

    def _begin_epoch(self) -> "_Run":
        """Start the sampler and draw a seed just when PyTorch would, so that the same seed gives the same order."""
        is_batched = self.batch_sampler is not None
        sampler = self.batch_sampler if is_batched else self.sampler
        indexes = iter(sampler)
        if not isinstance(run := self._iterator, _Run):
            seed = torch.empty((), dtype=torch.int64).random_(generator=self.generator)
            run = _Run(_Tasks(sampler, is_batched, int(seed)), torch.Generator(seed.device).manual_seed(int(seed)))
            self._iterator = run if self.persistent_workers else None
            indexes = iter(sampler) if self.num_workers else indexes
        run.tasks.begin(indexes)
        return run

    def _on_threads(self, run: "_Run", batches: Batches) -> Any:
        pins = self.pin_memory and torch.cuda.is_available()
        made = ThreadedBatches(
            partial(batches.stack, empty=partial(_pinned, torch.cuda.current_device()) if pins else None),
            run.tasks,
            threads=self.num_workers,
            ahead=self.num_workers * (self.prefetch_factor or 1),
            in_order=getattr(self, "in_order", True),
            timeout=self.timeout,
        )
        return iter(self._driver(run, _Applied(batches.finish), made))

    def _in_processes(self, run: "_Run", batches: Batches, collate: Collate) -> Any:
        """Return an iterator that uses worker processes.

        Persistent workers hold a copy of the dataset, so they are replaced once it has changed.
        """
        text, objects = batches.snapshot() if self.persistent_workers else ("", [])
        objects.append(self.collate_fn)
        is_same = (text, len(objects)) == (run.text, len(run.objects)) and all(map(operator.is_, objects, run.objects))
        if run.workers is None or not is_same:
            options = {name: getattr(self, name) for name in _WORKER_OPTIONS if hasattr(self, name)}
            run.workers = self._driver(run, StandIn(self.dataset, collate), run.tasks, **options)
            run.text, run.objects = text, objects
        return iter(run.workers)

    def _driver(self, run: "_Run", maker: Any, tasks: Any, timeout: float = 0, **options: Any) -> Any:
        """Return a loader of PyTorch's that gives `maker[task]` for each task, and pins it."""
        return TorchDataLoader(
            maker,
            batch_size=None,
            sampler=tasks,
            collate_fn=_unchanged,
            generator=run.generator,
            pin_memory=self.pin_memory,
            pin_memory_device=self.pin_memory_device,
            timeout=timeout,
            **options,
        )


class _Tasks:
    """Numbers the batches of a sampler, one epoch after another."""

    def __init__(self, sampler: Any, is_batched: bool, seed: int) -> None:
        self._sampler, self._is_batched, self._seed, self._epoch = sampler, is_batched, seed, 0
        self._tasks: Iterator[Task] = iter(())

    def begin(self, indexes: Iterator[Any]) -> None:
        self._epoch += 1
        is_batched, seed = self._is_batched, (self._seed, self._epoch)
        self._tasks = (Task.of(each if is_batched else [each], *seed, number) for number, each in enumerate(indexes))

    def __iter__(self) -> Iterator[Task]:
        return self._tasks

    def __len__(self) -> int:
        return len(self._sampler)


@dataclass
class _Run:
    """The state that lasts for an epoch, or with `persistent_workers` for all of them."""

    tasks: _Tasks
    generator: Any
    """It seeds the workers, so that starting them leaves the user's generator alone."""
    workers: Any = None
    text: str = ""
    objects: list[Any] | tuple[()] = ()
    """With `text`, the snapshot of the dataset that the workers have."""


class _Applied:
    """A function as a dataset."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __getitem__(self, argument: Any) -> Any:
        return self._function(argument)


def _is_read_by_accelerate() -> bool:
    """Return whether Accelerate is what reads the property that calls this.

    It builds a plain loader from a loader's attributes, so it alone gets ones that are fast in such a loader.
    """
    return sys._getframe(2).f_globals.get("__name__") == "accelerate.data_loader"


def _unchanged(batch: Any) -> Any:
    return batch


def _convert_one(convert: Collate, samples: list[Any]) -> Any:
    return convert(samples[0])


def _pinned(gpu: int, shape: tuple[int, ...], dtype: Any) -> Any:
    with torch.cuda.device(gpu):  # A new thread would otherwise open a context on GPU 0.
        return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=True)
