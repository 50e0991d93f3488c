import json

import numpy as np
import pytest

import pixmill
from making import encoded, photo, rejects_of, rows_by_key
from pixmill import SourceError
from pixmill.base.faults import Fault
from pixmill.sources.containers import parquet
from pixmill.sources.spool import Spooler
from sources.packing import Scanned, saved

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")


def write(path, columns, **names):
    features = {column: {"_type": "ClassLabel", "names": listed} for column, listed in names.items()}
    table = pa.table(columns).replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=3)
    return path


def images(*paths):
    return [{"bytes": b"%d" % n, "path": path} for n, path in enumerate(paths)]


def test_a_published_set(tmp_path):
    names = ["zebra", "crane", "crane"]
    train = {"image": images("a.jpg", "b.jpg", "b.jpg", None), "label": [0, 1, 2, 0]}
    write(tmp_path / "data/train-00000-of-00001.parquet", train, label=names)
    write(tmp_path / "data/test/0000.parquet", {"image": images("c.jpg"), "label": [-1]}, label=names)
    found, stem = Scanned(tmp_path), "train-00000-of-00001"
    assert found.classes == ("zebra", "crane", "crane (2)")
    assert found.ids == {"a.jpg": 0, f"{stem}/1/b.jpg": 1, f"{stem}/2/b.jpg": 2, f"{stem}/3": 0, "c.jpg": -1}
    assert (found.splits["a.jpg"], found.splits["c.jpg"], found.contents[f"{stem}/3"]) == ("train", "test", b"3")


@pytest.mark.parametrize("large_group", [0, 1 << 20])
def test_any_rows_in_any_order(tmp_path, monkeypatch, large_group):
    monkeypatch.setattr(parquet, "_LARGE_GROUP", large_group)
    path = write(tmp_path / "x.parquet", {"id": range(10), "jpg": [*(b"%d" % n for n in range(9)), None]})
    listing = Scanned(path).listing
    assert list(listing.keys) == list("0123456789")
    assert list(listing.take(np.array([7, 1, 2, 2, 5])).read()) == [b"7", b"1", b"2", b"2", b"5"]
    with Spooler(listing, tmp_path) as spooler:
        *sound, last = spooler.parcel(slice(5, 10)).read()
        assert len(list(tmp_path.glob("*.spool"))) == (not large_group)
    assert (sound, last.fault) == ([b"5", b"6", b"7", b"8"], Fault.NO_IMAGE)


def test_columns_that_need_a_choice_or_a_refusal(tmp_path):
    columns = {"img": images("a", "b"), "fine": [1, 0], "coarse": [0, 0], "tags": [[1], [1, 2]], "score": [1.0, 0.5]}
    path = write(tmp_path / "x.parquet", columns, fine=["x", "y"], coarse=["z"])
    assert Scanned(path, label_column="fine").labels == {"a": "y", "b": "x"}
    for column, message in ((None, "--label-column"), ("tags", "row 1.*multi-label"), ("score", "row 1.*fractional")):
        with pytest.raises(SourceError, match=message):
            Scanned(path, label_column=column)
    with pytest.raises(SourceError, match=r"cut\.parquet: is cut short"):
        Scanned(saved(tmp_path / "cut.parquet", path.read_bytes()[:-20]))


def test_rows_that_hold_only_a_path(tmp_path):
    rows = [{"bytes": None, "path": str(saved(tmp_path / "a.jpg", b"pixels"))}]
    column = pa.array(rows, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    assert Scanned(write(tmp_path / "x.parquet", {"image": column})).contents == {"a.jpg": b"pixels"}
    away = write(tmp_path / "away/x.parquet", {"image": column})
    with pytest.raises(SourceError, match=r"row 0.*--allow-outside"):
        Scanned(away)
    assert Scanned(away, allow_outside=True).contents == {"a.jpg": b"pixels"}


def test_rows_with_bytes_with_a_path_and_with_neither(tmp_path):
    saved(tmp_path / "files/a.png", encoded(photo(0)))
    rows = [{"bytes": None, "path": "files/a.png"}, {"bytes": encoded(photo(1)), "path": "b.png"}, *[None] * 120]
    column = pa.array(rows, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    source = write(tmp_path / "x.parquet", {"image": column})
    with pytest.raises(pixmill.RunError, match="--max-rejects 120"):
        pixmill.convert(source, tmp_path / "out", workers=1)
    out = pixmill.convert(source, tmp_path / "out", workers=1, max_rejects=120).out
    assert set(rows_by_key(out)) == {"files/a.png", "b.png"}
    assert [row["reason"] for row in rejects_of(out)] == ["missing"] * 120


def test_files_from_the_real_package(tmp_path):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=["ox", "cat"])})
    pictures = [photo(n, (32, 32)) for n in range(6)]
    for split, rows in (("train", range(4)), ("validation", range(4, 6))):
        stored = [{"bytes": encoded(pictures[n]), "path": f"{n}.png"} for n in rows]
        part = datasets.Dataset.from_dict({"image": stored, "label": [n % 2 for n in rows]}, features)
        part.to_parquet(tmp_path / "set" / f"{split}-00000-of-00001.parquet", batch_size=3)
    rows = rows_by_key(pixmill.convert(tmp_path / "set", tmp_path / "out", workers=1).out)
    assert {key: row[:2] for key, row in rows.items()} == {
        f"{n}.png": ("train" if n < 4 else "val", ["ox", "cat"][n % 2]) for n in range(6)
    }
    assert all(np.array_equal(rows[f"{n}.png"][2].transpose(1, 2, 0), pictures[n]) for n in range(6))
