"""Under `torchrun`: `two_ranks.py DATASET FOLDER`. Each rank writes what it saw to FOLDER/RANK.json.

One launch serves plain PyTorch, Lightning and Accelerate, since importing them takes longer than all the training.
"""

import gc
import json
import sys
import zlib
from pathlib import Path
from unittest import mock

import lightning
import torch
from accelerate import Accelerator
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import distributed
from torchmetrics import MeanMetric
from torchvision import datasets, transforms

import pixmill
from pixmill.torch import DataLoader, TorchDataset, TorchLoader

EPOCHS = 3
AUGMENT = pixmill.Augment(crop_padding=2, flip=0.5)
CHECKPOINTS = {
    "step": {"every_n_train_steps": 1},
    "epoch": {"save_on_train_epoch_end": True},
    "validation": {"save_on_train_epoch_end": False},
}


def training(ds):
    """Three batches for each rank."""
    return TorchLoader(ds.subset(range(20)), 4, augment=AUGMENT, with_index=True)


def validation(ds):
    """One rank has a batch more than the other."""
    return TorchLoader(ds.subset(range(9)), 4, shuffle=False, with_index=True)


def described(batch):
    return {"rows": batch[2].tolist(), "pixels": zlib.crc32(batch[0].numpy())}


def lottery(_):
    return torch.randint(1 << 60, ())


class Model(lightning.LightningModule):
    def __init__(self, make_loader):
        super().__init__()
        torch.manual_seed(0)
        self.layers = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 3), torch.nn.BatchNorm1d(3))
        self.mean_row = MeanMetric()
        self.make_loader, self.steps, self.validated = make_loader, [], []

    def train_dataloader(self):
        return self.make_loader()

    def training_step(self, batch):
        self.steps.append({"epoch": self.current_epoch, **described(batch)})
        return torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        self.validated += batch[2].tolist()
        self.mean_row.update(batch[2])
        self.log("mean row", self.mean_row, batch_size=len(batch[2]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def fit(make_loader, val, resume=None, kind=Model, **options):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary", "num_sanity_val_steps"], False)
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_epochs=EPOCHS,
        enable_checkpointing="callbacks" in options,
        **quiet,
        **options,
    )
    trainer.fit(model := kind(make_loader), val_dataloaders=val, ckpt_path=resume)
    return {
        "steps": model.steps,
        "weights": zlib.crc32(model.layers[1].weight.detach().numpy()),
        "validated": model.validated,
        "mean row": float(trainer.callback_metrics["mean row"]),
    }


def with_lightning(ds, folder, early, val):
    savers = [ModelCheckpoint(folder, f"{name}-{{step}}", save_top_k=-1, **own) for name, own in CHECKPOINTS.items()]
    seen = {"unbroken": fit(lambda: early, val, callbacks=savers[:2])}
    seen["reloading"] = fit(lambda: training(ds), val, callbacks=savers[2:], reload_dataloaders_every_n_epochs=1)
    for name, step, every in [("step", 4, 0), ("step", 6, 0), ("epoch", 3, 0), ("validation", 6, 0), ("step", 2, 1)]:
        path = folder / f"{name}-step={step}.ckpt"
        resumed = fit(lambda: training(ds), val, path, reload_dataloaders_every_n_epochs=every)
        seen[f"from {name} {step}"] = resumed
    return seen


def with_accelerate(ds, folder, early, val):
    def run(loader, resumes):
        accelerator, steps = Accelerator(cpu=True), []
        loader = accelerator.prepare(loader)
        accelerator.register_for_checkpointing(loader)
        if resumes:
            accelerator.load_state(folder)
        for epoch in range(loader.epoch, EPOCHS):
            for batch in loader:
                steps.append({"epoch": epoch, **described(batch)})
                if len(steps) == 4 and not resumes:
                    accelerator.save_state(folder)
                accelerator.wait_for_everyone()
        return accelerator, steps

    (accelerator, unbroken), (_, resumed) = run(early, False), run(training(ds), True)
    rows = [row for batch in accelerator.prepare(val) for row in batch[2].tolist()]
    return {"unbroken": unbroken, "resumed": resumed, "validated": accelerator.gather_for_metrics(rows)}


def with_a_schedule(ds, accumulation):
    """Train as docs/training.md says. Returns the learning rate before each optimizer step, and at the end."""
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=accumulation)
    model, loader = torch.nn.Linear(3072, 3), training(ds)
    optimizer = torch.optim.SGD(model.parameters(), 1.0)
    steps = EPOCHS * len(loader) // accumulation * accelerator.num_processes
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
    model, optimizer, loader, scheduler = accelerator.prepare(model, optimizer, loader, scheduler)
    rates = []
    for _ in range(EPOCHS):
        for images, labels, _ in loader:
            with accelerator.accumulate(model):
                accelerator.backward(torch.nn.functional.cross_entropy(model(images.flatten(1)), labels))
                rates += scheduler.get_last_lr() * accelerator.sync_gradients
                optimizer.step()
                scheduler.step()
                optimizer.zero_grad()
    return rates + scheduler.get_last_lr()


def with_plain_pytorch(ds, early_dataset):
    torch.manual_seed(0)
    loaders = {
        "shuffled": TorchLoader(ds, 50, with_index=True, memory=("1M", "1G")[distributed.get_rank()]),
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
    seen["draws"] = next(iter(torch.utils.data.DataLoader(early_dataset, 8, num_workers=1)))[0].tolist()
    return seen


def with_a_dataloader(photos, ds):
    """Each photo is its own class, so a label is a row. The dataset's own way to read a file is made to fail."""

    def with_rows(batch):
        return batch[0], batch[1] % 3, batch[1]

    def steps_of(loader, set_epoch=lambda _: None):
        steps = []
        for epoch in range(EPOCHS):
            set_epoch(epoch)
            steps += [{"epoch": epoch, **described(with_rows(batch))} for batch in loader]
        return steps

    class Labelled(Model):
        def training_step(self, batch):
            assert type(self.trainer.train_dataloader) is DataLoader
            return super().training_step(with_rows(batch))

    def shuffled(workers=1):
        return DataLoader(folder, 5, shuffle=True, num_workers=workers)

    folder = datasets.ImageFolder(photos, transforms.Compose([transforms.RandomResizedCrop(32), transforms.ToTensor()]))
    sampler, early = torch.utils.data.DistributedSampler(folder), shuffled()
    with mock.patch("torchvision.datasets.folder.Image", None):
        torch.manual_seed(0)
        seen = {
            "plain": steps_of(DataLoader(folder, 5, sampler=sampler, num_workers=1), sampler.set_epoch),
            "lightning": fit(lambda: early, validation(ds), kind=Labelled)["steps"],
            "lightning hook": fit(shuffled, validation(ds), kind=Labelled)["steps"],
        }
        for workers in (0, 1):
            prepared = Accelerator(cpu=True).prepare(loader := shuffled(workers))
            assert loader.dataset is folder and prepared.dataset.classes is folder.classes
            seen[f"accelerate {workers}"] = steps_of(prepared)
    return seen


def main(path, folder):
    ds = pixmill.open(path)
    # All of these are made before the process group, which Lightning starts.
    early = [(training(ds), validation(ds)) for _ in range(2)]
    early_dataset = TorchDataset(ds.subset(range(8)), lottery)
    assert not distributed.is_initialized()
    seen = {
        "lightning": with_lightning(ds, folder / "lightning", *early[0]),
        "accelerate": with_accelerate(ds, folder / "accelerate", *early[1]),
        "schedules": [with_a_schedule(ds, 1), with_a_schedule(ds, 2)],
        "plain": with_plain_pytorch(ds, early_dataset),
        "dataloader": with_a_dataloader(folder / "photos", ds),
    }
    (folder / f"{distributed.get_rank()}.json").write_text(json.dumps(seen))
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    gc.freeze()  # Lightning collects garbage at each fit, which would search all that was imported.
    main(*map(Path, sys.argv[1:]))
