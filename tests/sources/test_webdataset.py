import json

import numpy as np
import pytest

import pixmill
from making import photo, rows_by_key
from pixmill import SourceError
from pixmill.sources.wildcards import expand
from sources.packing import Scanned, saved, tar_bytes


def shard(path, samples, compression=""):
    members = {f"{key}.{field}": value for key, sample in samples.items() for field, value in sample.items()}
    return saved(path, tar_bytes(members, compression))


@pytest.mark.parametrize("source", ["", "*.tar", "s-{000..001}.tar", "s-{000,001}.tar"])
def test_shards_that_reuse_keys(tmp_path, source):
    for n in (0, 1):
        sample = {"cls": b"%d\n" % (3 + n), "jpg": b"%d" % n, "mask.png": b"mask", "txt": b"words"}
        shard(tmp_path / f"s-00{n}.tar", {"a": sample, f"own{n}": sample}, "gz" * n)
    found = Scanned(tmp_path / source)
    assert found.ids == {"s-000/a.jpg": 3, "own0.jpg": 3, "s-001/a.jpg": 4, "own1.jpg": 4}
    assert found.contents == {key: b"%d" % (label - 3) for key, label in found.ids.items()}
    assert found.findings.ignored == {".txt": 4, "other image of a sample": 4}
    assert sorted(found.listing.ranks) == [0, 1, 2, 3]


def test_a_json_field_or_no_label(tmp_path):
    for name, kind in (("train-0000", "ox"), ("val-0000", "cat")):
        shard(tmp_path / f"{name}.tar", {kind: {"png": b"x", "json": json.dumps({"a": {"kind": kind}}).encode()}})
    found = Scanned(tmp_path, label_field="a.kind")
    assert (found.labels, found.splits) == ({"ox.png": "ox", "cat.png": "cat"}, {"ox.png": "train", "cat.png": "val"})
    assert Scanned(tmp_path).labels == {"ox.png": None, "cat.png": None}
    with pytest.raises(SourceError, match=r'its fields are "a\.kind"'):
        Scanned(tmp_path, label_field="kind")


def test_a_parquet_file_beside_each_shard_is_a_sidecar(tmp_path):
    shard(tmp_path / "00000.tar", {"a": {"jpg": b"x"}})
    saved(tmp_path / "00000.parquet", b"PAR1")
    found = Scanned(tmp_path)
    assert (found.labels, found.findings.ignored) == ({"a.jpg": None}, {".parquet": 1})


def test_two_images_in_a_sample_need_a_choice(tmp_path):
    path = shard(tmp_path / "s.tar", {"a": {"jpg": b"j", "png": b"p", "cls": b"1"}})
    with pytest.raises(SourceError, match="--image-column"):
        Scanned(path)
    assert Scanned(path, image_column="png").contents == {"a.png": b"p"}


def test_patterns(tmp_path):
    assert [path.name for path in expand(tmp_path / "{08..10}-{a,b}")][1::2] == ["08-b", "09-b", "10-b"]
    assert expand(odd := saved(tmp_path / "a[1]{1..2}", b"")) == [odd]
    shard(tmp_path / "0.tar", {"a": {"jpg": b""}})
    with pytest.raises(SourceError, match=r"1\.tar: no such"):
        Scanned(tmp_path / "{0..1}.tar")
    with pytest.raises(SourceError, match="matches no file"):
        Scanned(tmp_path / "*.zip")


def test_shards_from_the_real_package(tmp_path):
    webdataset = pytest.importorskip("webdataset")
    pictures = [photo(n, (32, 32)) for n in range(7)]
    with webdataset.ShardWriter(str(tmp_path / "d-%06d.tar"), maxcount=3, verbose=0) as sink:
        for n, picture in enumerate(pictures):
            sink.write({"__key__": f"k/{n}", "png": picture, "cls": n % 3, "json": {"n": n}, "txt": "words"})
    rows = rows_by_key(pixmill.convert(tmp_path / "d-{000000..000002}.tar", tmp_path / "out", workers=1).out)
    assert {key: row[1] for key, row in rows.items()} == {f"k/{n}.png": str(n % 3) for n in range(7)}
    assert all(np.array_equal(rows[f"k/{n}.png"][2].transpose(1, 2, 0), pictures[n]) for n in range(7))


def test_a_figure_beside_the_shards_and_a_stray_cls_file(tmp_path):
    for n in (0, 1):
        shard(tmp_path / f"set/data/{n}.tar", {f"k{n}": {"jpg": b"x", "cls": b"1"}})
    saved(tmp_path / "set/figure.png", b"x")
    found = Scanned(tmp_path / "set")
    assert (found.ids, "figure.png" in found.said) == ({"k0.jpg": 1, "k1.jpg": 1}, True)
    paper = saved(tmp_path / "x.tar", tar_bytes({"a/1.jpg": b"", "b/1.jpg": b"", "article.cls": b"%"}))
    assert Scanned(paper).classes == ("a", "b")
