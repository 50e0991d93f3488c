"""One rank of a real distributed run: `two_ranks.py DATASET STORE RANK`. Rank 0 prints what all ranks saw."""

import json
import sys

import torch
from torch import distributed

import pixmill
from pixmill.torch import TorchDataset, TorchLoader


def lottery(_):
    return torch.randint(1 << 60, ())


def main(path, store, rank):
    distributed.init_process_group("gloo", f"file://{store}", rank=int(rank), world_size=2)
    torch.manual_seed(0)
    ds = pixmill.open(path)
    loaders = {
        "shuffled": TorchLoader(ds, 50, with_index=True, memory=("1M", "1G")[int(rank)]),
        "unshuffled": TorchLoader(ds, 50, with_index=True, shuffle=False),
        "alone": TorchLoader(ds, 50, with_index=True, world_size=1),
    }
    seen = {}
    for name, loader in loaders.items():
        seen[name] = [[], []]
        for epoch in seen[name]:
            for _, _, index in loader:
                epoch += index.tolist()
                if name == "shuffled":  # As a gradient step does. It would hang if the batch counts differed.
                    distributed.all_reduce(torch.ones(1))
    workers = torch.utils.data.DataLoader(TorchDataset(ds.subset(range(8)), lottery), 8, num_workers=1)
    seen["draws"] = next(iter(workers))[0].tolist()
    everyone = [None, None]
    distributed.all_gather_object(everyone, seen)
    distributed.destroy_process_group()
    if rank == "0":
        print(json.dumps(everyone))


if __name__ == "__main__":
    main(*sys.argv[1:])
