"""`TorchLoader`: `pixmill.Loader` as tensors."""

import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import torch

from pixmill.base.errors import UsageError
from pixmill.settings.habits import LOADER_HABITS
from pixmill.settings.keywords import check_keywords
from pixmill.settings.values import check_switch
from pixmill.torch.dataset import TorchDataset
from pixmill.torch.ranks import current_rank
from pixmill.train.batch_request import BatchRequest
from pixmill.train.loader import Loader, LoaderKeywords
from pixmill.train.samples.adapting import Servable

if TYPE_CHECKING:
    from typing_extensions import Unpack

_NO_WORKERS = (
    "TorchLoader makes its own batches on its own threads; use it in place of a DataLoader, and not inside one"
)


class EpochSampler(NamedTuple):
    """A stand-in for `DistributedSampler`, on which Lightning and training scripts call `set_epoch`."""

    set_epoch: Callable[[int], None]


class TorchLoader(Loader):
    """A `Loader` that yields PyTorch tensors.

    Takes `Loader`'s keywords. `rank` and `world_size` default to those of `torch.distributed`, whenever that starts.

    With a `device`, batches arrive on it. `pin_memory` defaults to whether that is a CUDA device.
    """

    batch_sampler = None
    """Lightning asks for it wherever there is a `sampler`."""

    def __init__(
        self,
        dataset: Servable,
        batch_size: int = 256,
        *,
        device: Any = None,
        pin_memory: bool | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        **options: "Unpack[LoaderKeywords]",
    ) -> None:
        if isinstance(dataset, TorchDataset):
            raise UsageError("TorchLoader takes the TorchDataset's .dataset, and its transform as transform=")
        check_keywords("TorchLoader", options, LoaderKeywords.__optional_keys__, LOADER_HABITS)
        group_rank, group_size = current_rank()
        awaits_group = rank is None and world_size is None and group_size == 1
        world_size = group_size if world_size is None else world_size
        if rank is None and world_size not in (1, group_size):
            raise UsageError(f"world_size is {world_size}, and torch.distributed has {group_size}; pass rank as well")
        rank = (group_rank if world_size > 1 else 0) if rank is None else rank
        super().__init__(dataset, batch_size, rank=rank, world_size=world_size, **options)
        self._awaits_group, self._process = awaits_group, os.getpid()

        self.device = None if device is None else torch.device(device)
        self._gpu = self.device if self.device is not None and self.device.type == "cuda" else None
        if self._gpu is not None and not torch.cuda.is_available():
            raise UsageError(f'device is "{self.device}", and PyTorch finds no CUDA device; leave it out for the CPU')
        self._pins = self._gpu is not None if pin_memory is None else check_switch("pin_memory", pin_memory)
        if self._pins and not torch.cuda.is_available():
            warnings.warn("pin_memory has no effect, since PyTorch finds no CUDA device", stacklevel=2)
            self._pins = False

    @cached_property
    def sampler(self) -> EpochSampler:
        return EpochSampler(self.set_epoch)

    def __len__(self) -> int:
        self._follow_group()
        return super().__len__()

    def state_dict(self) -> dict[str, Any]:
        self._follow_group()
        return super().state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._follow_group()
        super().load_state_dict(state)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Yield the batches of one epoch.

        A pass begins when its first batch is asked for. Lightning calls `iter` to check a loader, and names the epoch
        only after it has called `iter` again.
        """
        worker = torch.utils.data.get_worker_info()
        if worker is not None and worker.num_workers > 1 and self._process != os.getpid():
            raise UsageError(f"each of the {worker.num_workers} workers would serve the same rows. {_NO_WORKERS}")
        self._follow_group()
        if self._pins:  # A rank chooses its GPU after the loader may have been made.
            is_named = self.device is not None and self.device.type == "cuda" and self.device.index is not None
            self._gpu = self.device if is_named else torch.device("cuda", torch.cuda.current_device())
        for batch in super().__iter__():
            # The copies are queued here, on the caller's stream, so that its kernels come after them.
            yield batch if self.device is None else _each(self._to_device, batch)

    def __getitem__(self, index: int) -> NoReturn:
        raise NoSamplesError(_NO_WORKERS)

    def _follow_group(self) -> None:
        """Adopt the rank of a process group that started after this loader was made, and keep it from then on."""
        if self._awaits_group and (place := current_rank())[1] > 1:
            self._move_to(*place)
            self._awaits_group = False

    def _to_device(self, tensor: Any) -> Any:
        return tensor.to(self.device, non_blocking=self._pins)

    def _assemble(self, request: BatchRequest) -> tuple[Any, ...]:
        tensors: tuple[Any, ...] = _each(torch.from_numpy, super()._assemble(request))
        if not self._pins:
            return tensors
        with torch.cuda.device(self._gpu):  # A new thread would otherwise open a context on GPU 0.
            return tuple(_each(torch.Tensor.pin_memory, tensors))


class NoSamplesError(UsageError, TypeError):
    """Raised when a loader is indexed like a dataset. It is a `TypeError`, as for any object that takes no index."""


def _each(change: Callable[[Any], Any], part: Any) -> Any:
    """Change every array or tensor of a batch, also within lists and dicts. Captions and keys stay as they are."""
    if isinstance(part, tuple | list):
        return type(part)([_each(change, each) for each in part])
    if isinstance(part, dict):
        return {name: _each(change, each) for name, each in part.items()}
    return part if isinstance(part, str | int | float) else change(part)
