import json

import numpy as np
import pytest

import pixmill
from making import encoded, photo, rejects_of, rows_by_key, run, sums, write_files
from pixmill import Augment
from pixmill.augmenting import rows
from pixmill.augmenting.copies import copy_key
from pixmill.store import writer


def test_copies_join_train_alone_with_fresh_statistics_and_batches(converted, tmp_path):
    done = pixmill.augment(converted, tmp_path / "big", copies=2)
    old, new, train = rows_by_key(converted), rows_by_key(done.path), pixmill.open(done.path)
    copies = {key.replace(".png", f"#copy{n}.png"): key for key in old if old[key][0] == "train" for n in (1, 2)}
    assert set(new) == {*old, *copies} and done.added == 96
    assert all(new[key][:2] == old[key][:2] and np.array_equal(new[key][2], old[key][2]) for key in old)
    groups = dict(zip(train.keys, train.details["group"], strict=True))
    assert all(new[copy][:2] == old[key][:2] and groups[copy] == groups[key] for copy, key in copies.items())
    assert len({new[copy][2].tobytes() for copy in copies}) > 90 and any("#copy" in key for key in train.keys[:10])
    assert train.mean == pytest.approx(train.images.mean(axis=(0, 2, 3)) / 255)
    assert train.std == pytest.approx(train.images.std(axis=(0, 2, 3)) / 255)
    batches = pixmill.open(done.path / "cifar")
    assert np.array_equal(batches.images, train.images) and np.array_equal(batches.labels, train.labels)
    audit = pixmill.audit(done.path, html=False, csv=False)
    assert pixmill.verify(done.path).ok and audit.ok and not list(audit.findings)


def test_a_copy_is_what_the_loader_would_serve(converted, tmp_path):
    effects, train = Augment(flip=1.0, vertical_flip=1.0), pixmill.open(converted)
    new = rows_by_key(pixmill.augment(converted, tmp_path / "big", augment=effects).path)
    ((served, _),) = pixmill.Loader(train, shuffle=False, normalize=False, augment=effects)
    assert np.array_equal([new[key.replace(".png", "#copy1.png")][2] for key in train.keys], served)
    assert np.array_equal(served, train.images[:, :, ::-1, ::-1])


def test_the_seed_alone_decides_the_bytes(converted, tmp_path, monkeypatch):
    def made(name, seed):
        effects = Augment(rotate=20, hue=0.1, cutout=8)
        return pixmill.augment(converted, tmp_path / name, augment=effects, seed=seed).path

    first, other = made("first", 1), made("other", 2)
    monkeypatch.setattr("pixmill.augmenting.rows._WINDOW_BYTES", 10_000)
    monkeypatch.setattr("pixmill.augmenting.rows.default_memory", lambda: 1)
    assert sums(made("again", 1)) == sums(first)
    ours, theirs = rows_by_key(first), rows_by_key(other)
    assert all(np.array_equal(ours[key][2], theirs[key][2]) != ("#copy" in key) for key in ours)


@pytest.mark.parametrize(("copies", "size"), [([], 24), (["--copies", 1], 48)])
def test_balance_tops_up_rare_classes_evenly(converted, tmp_path, copies, size):
    done = run("augment", converted, tmp_path / "even", "--balance", "--scale", "0.8,1.2", "--json", *copies)
    assert json.loads(done.stdout)["class_counts"] == {"train": [size] * 3, "test": [6, 4, 2]}
    train = pixmill.open(tmp_path / "even")
    assert np.ptp(np.unique(train.details["group"][train.labels == 1], return_counts=True)[1]) <= 1
    assert json.loads((tmp_path / "even/train/augment.json").read_text())["augment"]["scale"] == [0.8, 1.2]


def test_the_command_takes_each_effect_and_records_only_those_named(converted, tmp_path):
    flags = "--rand-augment 2,9 --trivial-augment --grayscale 0.2 --blur 0.5 --blur-sigma 1,2 --solarize 0.1 --erase 1"
    done = run("augment", converted, tmp_path / "command", *flags.split(), "--scale", "0.5,1")
    assert "warning: scale=(0.5, 1) shrinks" in done.stderr and "UserWarning" not in done.stderr
    stored = json.loads((tmp_path / "command/train/augment.json").read_text())["augment"]
    named = {"rand_augment": [2, 9], "trivial_augment": True, "grayscale": 0.2, "blur": 0.5, "blur_sigma": [1, 2]}
    assert stored.items() >= (named | {"solarize": 0.1, "erase": 1}).items() and "erase_area" not in stored
    rows = rows_by_key(pixmill.augment(converted, tmp_path / "white", augment=Augment(solarize=1)).path)
    assert all((row[2].max() < 128) == ("#copy" in key) for key, row in rows.items())


def test_placeholders_and_rejects_are_carried_but_not_copied(tmp_path):
    source = write_files(tmp_path / "source", {"1.png": encoded(photo(1)), "=2.png": b"?"})
    out = pixmill.convert(source, tmp_path / "out", keep_rejects=True, shuffle=False, split="train", gray=True).out
    train = pixmill.open(pixmill.augment(out, tmp_path / "big").path)
    assert list(train.keys) == ["1.png", "=2.png", "1#copy1.png"]
    assert train.mean == pytest.approx([train.images[[0, 2]].mean() / 255])
    assert rejects_of(train.path) == rejects_of(out) != []


def test_cifar_files_can_be_augmented(converted, tmp_path):
    big = pixmill.augment(converted / "cifar", tmp_path / "big").path
    assert len(pixmill.open(big)) == 96 and pixmill.verify(big).ok


def test_copies_that_change_nothing_get_a_warning(converted, tmp_path, caplog):
    pixmill.augment(converted, tmp_path / "big", augment=Augment(flip=0.5))
    assert "of the copies equal their original" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copies": 0}, "--copies takes"),
        ({"augment": Augment(mixup=1)}, "blend labels"),
        ({"augment": Augment()}, "every effect is off"),
    ],
)
def test_wrong_options_are_refused_and_leave_nothing(converted, tmp_path, options, message):
    with pytest.raises(pixmill.UsageError, match=message):
        pixmill.augment(converted, tmp_path / "big", **options)
    assert not (tmp_path / "big").exists()


def test_nothing_is_overwritten_unasked_and_damage_is_not_passed_on(own_copy, tmp_path):
    big = pixmill.augment(own_copy, tmp_path / "big").path
    for source, dest, message in (
        (own_copy, pixmill.augment(own_copy, tmp_path / "other", seed=1).path, "pass --restart"),
        (own_copy, own_copy, "must not be or hold a source"),
        (own_copy, own_copy / "inner", "lies in the dataset"),
        (own_copy, write_files(tmp_path / "mine", {"notes": b""}), "holds other things"),
        (big, tmp_path / "bigger", "already augmented"),
    ):
        with pytest.raises(pixmill.PixmillError, match=message):
            pixmill.augment(source, dest)
    assert pixmill.augment(own_copy, big, copies=2, restart=True).added == 96
    np.load(own_copy / "train/images.npy", mmap_mode="r+")[0] ^= 1
    with pytest.raises(pixmill.DatasetError, match="has changed"):
        pixmill.augment(own_copy, big, restart=True)
    assert pixmill.verify(big).ok and len(pixmill.open(big)) == 144


def test_an_augmented_dataset_takes_no_append(converted, dump, tmp_path):
    with pytest.raises(pixmill.UsageError, match="augment that again"):
        pixmill.append(dump, pixmill.augment(converted, tmp_path / "big").path, prune=True)


def test_only_an_images_extension_stays_at_the_end_of_a_copys_key():
    assert [copy_key(key, 2) for key in ("a/7.JPG", "7.jpg#0.1,0.5")] == ["a/7#copy2.JPG", "7.jpg#0.1,0.5#copy2"]


def test_the_same_command_again_changes_nothing_and_another_is_refused(own_copy, tmp_path):
    big = pixmill.augment(own_copy, tmp_path / "big").path
    assert run("augment", own_copy, big).returncode == 0
    assert not pixmill.augment(own_copy, big).written
    with pytest.raises(pixmill.RunError, match="--restart"):
        pixmill.augment(own_copy, big, seed=1)
    pixmill.edit(own_copy, labels={"cat/1.png": "dog"})
    with pytest.raises(pixmill.RunError, match="--restart"):
        pixmill.augment(own_copy, big)


@pytest.mark.parametrize("seed", [0, 1], ids=["the same run", "another run"])
def test_an_interrupted_run_goes_on_from_its_last_safe_row(converted, tmp_path, monkeypatch, seed):
    class Interrupter(pixmill.Observer):
        def advanced(self, stage, done, total, memory):
            if done > 0.7 * total:
                raise KeyboardInterrupt

    monkeypatch.setattr(writer, "_LEAST_RELEASE", 1)
    monkeypatch.setattr(rows, "_WINDOW_BYTES", 1 << 15)
    whole = pixmill.augment(converted, tmp_path / "whole", copies=4, seed=seed)
    with pytest.raises(KeyboardInterrupt):
        pixmill.augment(converted, tmp_path / "cut", copies=4, observer=Interrupter())
    made, write = [], rows.Output.write
    monkeypatch.setattr(rows.Output, "write", lambda *given: made.append(len(given[2])) or write(*given))
    assert sums(pixmill.augment(converted, tmp_path / "cut", copies=4, seed=seed).path) == sums(whole.path)
    assert (sum(made) < whole.added / 2, (tmp_path / "cut/.pixmill").exists()) == (seed == 0, False)
