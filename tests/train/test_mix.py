"""`pixmill.mix` through every loader."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import pixmill
from masking import blocks, convert, write_pairs
from pixmill import Augment, DetectionLoader, Loader, Mosaic, UsageError, mix
from scenes import write_set
from tagging import source_of, table
from train.fabricate import fabricate, joined, same_batches


def renamed(ds, classes):
    other = pixmill.open(ds.path)
    other.manifest = replace(ds.manifest, classes=tuple(classes))
    return other


@pytest.fixture
def pair(tmp_path):
    return fabricate(tmp_path / "a", 30), renamed(fabricate(tmp_path / "b", 10), ["new", "class2", "class0"])


def test_without_weights_it_is_the_concatenation(pair):
    both, (a, b) = mix(pair), pair
    images, labels, keys = joined(Loader(both, 7, shuffle=False, normalize=False, with_keys=True))
    assert np.array_equal(images, np.concatenate([a.images, b.images])) and list(keys) == [*a.keys, *b.keys]
    assert [both.classes[label] for label in labels] == [ds.classes[label] for ds in pair for label in ds.labels]
    assert np.allclose([both.mean, both.std], [images.mean((0, 2, 3)) / 255, images.std((0, 2, 3)) / 255])
    assert mix([a.subset([1]), b], (1, 9)).mean == both.mean


@pytest.mark.parametrize("balance", [False, True])
def test_each_epoch_holds_the_shares(pair, balance):
    both = mix(pair, (0.25, 0.75))
    loader, seen = Loader(both, 8, with_index=True, balance=balance), set()
    for _ in range(20):
        _, labels, index = joined(loader)
        assert np.bincount(both.dataset_ids[index]).tolist() == [10, 30]
        assert not balance or (labels == both.classes.index("new")).sum() == 10
        seen |= {*index}
    assert len(seen) == 40
    with pytest.raises(UsageError, match="weights was"):
        Loader(mix(pair, (1, 1)), 8, balance=balance).load_state_dict(loader.state_dict())


def test_fixed_rows_packs_subsets_raw_folders_and_grey_give_their_own_crops(fixed, pack, photos, tmp_path):
    parts = [fixed, pack.subset([5, 1, 3]), photos, fabricate(tmp_path, 4, (1, 20, 30))]
    options = {"size": 16, "crop_fraction": 0.8, "normalize": False}
    alone = [joined(Loader(part, shuffle=False, **options))[0] for part in parts]
    alone = np.concatenate([np.broadcast_to(own, (len(own), 3, 16, 16)) for own in alone])
    loader = Loader(mix(parts), 9, with_index=True, memory="1M", **options)
    images, _, index = joined(loader)
    assert np.array_equal(images, alone[index]) and sorted(index) == list(range(len(alone)))
    assert same_batches(pickle.loads(pickle.dumps(loader)), loader)


@pytest.mark.parametrize("second", [{"size": (48, 40)}, {"pack": True}, {"pack": True, "ignore_id": 9}])
def test_masks_follow_the_names(tmp_path, second):
    parts = []
    for name, options in (("a", {"size": (48, 40)}), ("b", second)):
        source = write_pairs(
            tmp_path / name / "src", [blocks(seed, [0, 1, 2, 255][: 3 + (name == "a")]) for seed in range(4)]
        )
        convert(source, split="train", **options)
        parts.append(pixmill.open(source.with_name("out")))
    parts[1] = renamed(parts[1], ["x", *parts[0].classes[:2]])
    both = mix(parts)
    expected = np.array([ds.mask(row) for ds in parts for row in range(4)], np.int64)
    expected[4:] = np.array([3, 0, 1])[expected[4:]]
    _, masks, index = joined(Loader(both, 5, size=(48, 40), with_index=True))
    assert both.ignore_id == 255 and np.array_equal(masks, expected[index])
    pytest.importorskip("torch")
    assert np.array_equal([mask.numpy() for _, mask in pixmill.torch.TorchDataset(both)], expected)


def test_boxes_follow_the_names(tmp_path, fixed):
    source = write_set(tmp_path / "src", "yolo", {"train": range(4)})
    a, b = (
        pixmill.open(pixmill.convert(source, tmp_path / name, split="train", workers=1, **options).out)
        for name, options in (("a", {"size": 64}), ("b", {"pack": True}))
    )
    both = mix([a, renamed(b, ["blue", "red", "pink"])])
    ours, theirs = (list(DetectionLoader(ds, 4, size=48, shuffle=False, with_keys=True))[-1] for ds in (both, b))
    theirs[1][:, 1] = np.array([2, 0, 3])[theirs[1][:, 1].astype(int)]
    assert same_batches([ours], [theirs])
    assert len(list(DetectionLoader(mix([a, b], (1, 3)), 4, size=48, augment=Mosaic()))) == 2
    with pytest.raises(UsageError, match=r"has boxes and .* has labels"):
        mix([a, fixed])


def test_tags_follow_the_names(tmp_path):
    source = source_of(tmp_path / "src", {"tags.csv": table("file,sea,sky", "1,0", "0,1", "1,1", "1,0")})
    out = pixmill.convert(
        source, tmp_path / "out", labels=source / "tags.csv", task="multilabel", split="train", workers=1
    )
    ds = pixmill.open(out.out)
    tags = joined(Loader(mix([ds, renamed(ds, ["sun", "sea"])]), shuffle=False))[1]
    assert np.array_equal(tags[:4, :2], ds.targets) and np.array_equal(tags[4:, [2, 0]], ds.targets)


def test_a_map_style_dataset_holds_every_row_and_the_shares(pair):
    pytest.importorskip("torch")
    both = mix(pair, (1, 1))
    dataset = pixmill.torch.TorchDataset(both, with_keys=True)
    rows = dataset.dataset.rows
    assert np.bincount(both.dataset_ids[rows]).tolist() == [30, 30] and len({*rows}) == 40
    image, label, key = dataset[59]
    assert np.array_equal(image, pair[1].images[9]) and (both.classes[label], key) == ("new", "9.png")
    assert np.array_equal(pixmill.torch.TorchDataset(both).__getitems__([59, 0])[0][0], image)


def test_what_cannot_be_served_is_refused(pair, tmp_path):
    for weights in [(1,), (0, 0), (1, -1), (1, float("nan")), "ab"]:
        with pytest.raises(UsageError, match="weights takes"):
            mix(pair, weights)
    with pytest.raises(UsageError, match="list of datasets"):
        mix(pair[0])
    with pytest.raises(UsageError, match="shuffle=True"):
        Loader(mix(pair, (1, 1)), shuffle=False)
    bare = fabricate(tmp_path / "c", 4, (3, 5, 5), labels=[-1] * 4)
    with pytest.raises(UsageError, match="unlabelled=True"):
        Loader(mix([pair[0], bare], (1, 1)), size=4)
    with pytest.raises(UsageError, match="size=224"):
        Loader(mix([pair[0], bare]), augment=Augment(flip=0.5))


def test_a_mix_of_mixes_and_its_subsets_keep_their_shares(pair):
    inner = mix([pair[0].subset([]), *pair], (0, 1, 1))
    outer = mix([inner, pair[0].subset(slice(20))], (2, 1))
    index = joined(Loader(outer, with_index=True))[2]
    assert np.histogram(index, [0, 30, 40, 60])[0].tolist() == [20, 20, 20]
    index = joined(Loader(inner.subset(slice(28, None)), with_index=True))[2]
    assert (index < 2).sum() == 6
