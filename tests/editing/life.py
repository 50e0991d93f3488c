"""A dataset's life as a state machine. Whatever befalls a command, the dataset is as before it or as after it."""

import copy
import itertools
import shutil
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule
from PIL import Image

import pixmill
from editing.life_model import Model
from editing.mishaps import DONE, KILLED, REFUSED, run_with
from pixmill.store.opening import open_splits
from systems import IS_WINDOWS

FOLDERS = "abcd"
ANCHORS = [f"{folder}/anchor{number}.png" for folder in "ab" for number in range(3)]
"""They never change, and are at least half the files, so that the source is always known again."""
MISHAPS = (None, "kill", "kill", "kill", "full disk", *(() if IS_WINDOWS else ("short write", "readers")))
"""Windows sets no limit on a file's size, and replaces no file that a reader has open."""
STORAGES = ({"size": 4}, {"size": [4, 6], "format": "npy"}, {"pack": True})

picks = st.integers(0, 59)
changes = st.lists(st.tuples(st.sampled_from(["add", "add", "change", "move", "remove"]), picks, picks), max_size=3)
fates = st.randoms(use_true_random=True)
"""Seeded by Hypothesis. Its own numbers would favour the first and last moments."""


def pick(items, number):
    return sorted(items)[number % len(items)]


class Life(RuleBasedStateMachine):
    mishaps = MISHAPS
    tally: ClassVar = Counter()
    """What has really befallen the commands of all machines."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.source, self.out = self.root / "photos", self.root / "out"
        self.files, self.model, self.splits, self.numbers = {}, Model(), {}, itertools.count(1)
        for folder in FOLDERS:
            (self.source / folder).mkdir(parents=True)
        for key in (*ANCHORS, "c/first.png", "d/first.png"):
            self.draw(key)

    def teardown(self):
        shutil.rmtree(self.root)

    def draw(self, key):
        self.files[key] = picture = next(self.numbers)
        Image.new("RGB", (5, 4), (picture % 256, picture // 256, 9)).save(self.source / key)

    def change_source(self, steps):
        for step, first, second in steps:
            loose, fresh = self.files.keys() - {*ANCHORS}, f"{pick(FOLDERS, second)}/{next(self.numbers)}.png"
            if step == "add" and len(loose) < len(ANCHORS):
                self.draw(fresh)
            elif step == "change" and loose:
                self.draw(pick(loose, first))
            elif step == "move" and loose:
                (self.source / pick(loose, first)).rename(self.source / fresh)
                self.files[fresh] = self.files.pop(pick(loose, first))
            elif step == "remove" and loose:
                (self.source / pick(loose, first)).unlink()
                del self.files[pick(loose, first)]

    @initialize(storage=st.sampled_from(STORAGES), fate=fates)
    def begin(self, storage, fate):
        self.storage = storage
        self.folders = [self.out / "4", self.out / "6"] if "format" in storage else [self.out]
        self.convert([], fate)

    @rule(steps=changes, fate=fates)
    def convert(self, steps, fate):
        self.change_source(steps)
        flags = {**self.storage, "classes": [*FOLDERS], "restart": bool(self.model.rows), "workers": 1}
        command = partial(pixmill.convert, self.source, self.out, **flags)
        self.perform(command, lambda model: model.convert(self.files, FOLDERS), fate, 200, splits_anew=True)

    @rule(steps=changes, sync=st.booleans(), prune=st.booleans(), fate=fates)
    def append(self, steps, sync, prune, fate):
        self.change_source(steps)
        command = partial(pixmill.append, self.source, self.out, sync=sync, prune=prune, workers=1)
        self.perform(command, lambda model: model.append(self.files, sync, prune), fate, 170)

    @rule(folder=picks, fate=fates)
    def grow(self, folder, fate):
        self.append([("add", 0, folder)], False, False, fate)

    @rule(kind=st.sampled_from(["relabel", "drop"]), first=picks, second=picks, fate=fates)
    def edit_row(self, kind, first, second, fate):
        if loose := self.model.rows.keys() - {*ANCHORS}:
            key, name = pick(loose, first), pick({*self.model.names.values()} - {None}, second)
            if kind == "drop":
                self.edit(lambda model: model.drop(key), fate, drop_keys=key)
            else:
                self.edit(lambda model: model.relabel(key, name), fate, labels={key: name})

    @rule(kind=st.sampled_from(["rename", "merge", "drop"]), first=picks, second=picks, fate=fates)
    def edit_class(self, kind, first, second, fate):
        names = {*self.model.names.values()} - {None}
        old, other, fresh = pick(names, first), pick(names, second), f"class{next(self.numbers)}"
        if kind == "merge" and old != other:
            self.edit(lambda model: model.rename(old, other), fate, merge={other: [old]})
        elif kind == "drop" and old not in (self.model.names["a"], self.model.names["b"]):
            self.edit(lambda model: model.rename(old, None), fate, drop_classes=old)
        else:
            self.edit(lambda model: model.rename(old, fresh), fate, rename={old: fresh})

    @rule(shares=st.sampled_from(["train", "train=0.5,val=0.5", "train=0.6,val=0.2,test=0.2"]), seed=picks, fate=fates)
    def split_again(self, shares, seed, fate):
        self.edit(lambda _: None, fate, split=shares, seed=seed)

    def edit(self, change, fate, **flags):
        self.perform(partial(pixmill.edit, self.out, **flags), change, fate, 70, splits_anew="split" in flags)

    def perform(self, command, change, fate, operations, splits_anew=False):
        """`operations` is about how many the command has."""
        before, self.model = self.model, copy.deepcopy(self.model)
        change(self.model)

        def look():
            for folder in self.folders:
                try:
                    assert self.read(folder)[0] in (before.content(), self.model.content())
                except pixmill.DatasetError:
                    if before.rows:
                        raise

        status = None
        if mishap := fate.choice(self.mishaps):
            status = run_with(mishap, fate.randrange(operations), command, look)
            assert status in (DONE, KILLED if mishap == "kill" else DONE if mishap == "readers" else REFUSED)
            self.tally[mishap] += status != DONE or mishap == "readers"
            if fate.random() < 0.7:  # Otherwise the next writer is the first to find what was left.
                look()
        if status != DONE or (self.out / ".pixmill").exists():
            command()
        self.check(splits_anew)

    def read(self, folder):
        content, splits = {}, {}
        for ds in open_splits(folder):
            for key, (image, label) in zip(ds.keys, ds, strict=True):
                assert key not in content and (image == image[:, :1, :1]).all()
                content[key], splits[key] = (
                    (ds.classes[label], int(image[0, 0, 0]) + 256 * int(image[1, 0, 0])),
                    ds.split,
                )
        return content, splits

    def check(self, splits_anew):
        assert pixmill.verify(self.out).problems == ()
        assert not (self.out / ".pixmill").exists()
        for folder in self.folders:
            content, splits = self.read(folder)
            assert content == self.model.content()
            assert splits_anew or all(splits[key] == self.splits[key] for key in splits.keys() & self.splits.keys())
            train, self.splits, splits_anew = pixmill.open(folder), splits, False
            assert np.allclose(train.mean, np.mean([image[:, 0, 0] for image, _ in train], axis=0) / 255)
            if train.manifest.has_cifar:
                assert self.read(folder / "cifar") == (content, splits)
