"""The life of a dataset that is shared through a bucket, to which a second writer appends at any moment."""

import copy
import threading
import uuid
from pathlib import Path
from typing import ClassVar

from hypothesis.stateful import rule

import pixmill
from editing.life import Life, changes, fates, picks
from pixmill.store.consistent_reads import read_manifests


class SharedLife(Life):
    """The first writer works on a folder, as in `Life`, and pushes and pulls. `shared` models the bucket."""

    mishaps = (None,)
    bucket = relay = None
    outcomes: ClassVar = set()

    def __init__(self):
        super().__init__()
        self.address, self.shared = self.bucket / uuid.uuid4().hex, None
        self.seen = {"folder": [], "bucket": []}
        self.changed = set()
        """What has befallen the "folder" or the "bucket" since they were last the same, a "restart" among it."""

    def version(self, top):
        return [*read_manifests(Path(top)).values()]

    def perform(self, command, *arguments, **keywords):
        before = self.shared and self.version(self.out)
        super().perform(command, *arguments, **keywords)
        if not self.shared:
            pixmill.push(self.out, self.address)
            self.shared = copy.deepcopy(self.model)
        elif command.func is pixmill.convert:
            self.changed |= {"folder", "restart"}
        elif self.version(self.out) != before:
            self.changed.add("folder")
        self.seen["folder"].append(self.version(self.out))

    def rival_appends(self, folder, scratch="rival"):
        self.change_source([("add", 0, folder)])
        before = self.version(self.address)
        pixmill.append(self.source, self.address, workers=1, scratch=self.root / scratch)
        self.shared.append(self.files, sync=False, prune=False)
        if self.version(self.address) != before:
            self.changed.add("bucket")
        self.seen["bucket"].append(self.version(self.address))

    def overtake(self, folder):
        """Have another append run and end just before the next upload."""
        once = threading.Lock()

        def answer(method, _):
            if method == "PUT" and once.acquire(blocking=False):
                self.rival_appends(folder, "overtaker")
                self.changed.add("overtaken")  # Even an append of nothing may store newer file times.

        self.relay.answer = answer

    @rule(steps=changes, folder=picks, fate=fates)
    def second_writer_appends(self, steps, folder, fate):
        self.change_source(steps)
        if fate.random() < 0.5:
            self.overtake(folder + 1)
        self.rival_appends(folder)
        self.check_bucket()

    @rule(folder=picks, fate=fates)
    def push(self, folder, fate):
        if self.changed == {"folder"} and fate.random() < 0.4:
            self.overtake(folder)
        self.transfer(pixmill.push, self.out, self.address, "bucket", fate)

    @rule(fate=fates)
    def pull(self, fate):
        self.transfer(pixmill.pull, self.address, self.out, "folder", fate)

    def transfer(self, command, origin, destination, side, fate):
        """It must be refused if it would undo a change on this `side`, and must succeed if there is none."""
        before = self.version(destination)
        try:
            command(origin, destination)
        except pixmill.RunError:
            self.outcomes.add("refused")
            assert self.changed & {side, "restart", "overtaken"}
            self.check_bucket()
            self.check(splits_anew=False)
            if fate.random() < 0.5:
                return
            command(origin, destination, replace=True)
        else:
            self.outcomes.add("copied")
            assert side not in self.changed or before == self.version(destination) or self.has_absorbed(before, side)
        latest = self.model if side == "bucket" else self.shared
        self.model, self.shared, self.changed = copy.deepcopy(latest), copy.deepcopy(latest), set()
        self.check_bucket()
        self.check(splits_anew=True)

    def has_absorbed(self, version, side):
        """Both writers may have made the same change, so that one went through the other's version."""
        return version in self.seen["folder" if side == "bucket" else "bucket"]

    def check_bucket(self):
        self.relay.reset()
        assert pixmill.verify(self.address).problems == ()
        pixmill.pull(self.address, self.root / "mirror", replace=True)
        for folder in self.folders:
            assert self.read(self.root / "mirror" / folder.relative_to(self.out))[0] == self.shared.content()
