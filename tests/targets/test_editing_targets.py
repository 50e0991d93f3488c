import pytest

import pixmill
from tagging import source_of, stored, table


def converted(tmp_path, text, **keywords):
    source = source_of(tmp_path / "in", {"t.csv": text})
    return source, pixmill.convert(source, tmp_path / "out", size=4, workers=1, **keywords).out


def fix(tmp_path, text):
    (tmp_path / "fix.csv").write_text(text)
    return tmp_path / "fix.csv"


def test_tags_are_renamed_merged_dropped_and_corrected_and_sync_undoes_none_of_it(tmp_path):
    rows = ["sea|sky,1", "ocean|sea,2", "sun|dust,3", "sky,4"]
    source, out = converted(tmp_path, table("file,tags,n", *rows), task="multilabel", keep_column="n")
    assert pixmill.edit(out, labels=fix(tmp_path, "file,tags\na.png,sun|sea\nb.png,\n")).relabelled == 1
    pixmill.edit(out, labels=fix(tmp_path, "file,sky,sea\nc.png,1,0\n"))
    pixmill.edit(out, rename={"sky": "air"}, merge={"sea": ["sea", "ocean"]}, drop_classes="dust")
    with pytest.raises(pixmill.SourceError, match="--new-classes"):
        pixmill.edit(out, labels={"d.png": ["red fox"]})
    pixmill.edit(out, labels={"d.png": ["red fox"]}, new_classes=True)
    edited = {"a.png": {"sun", "sea"}, "b.png": {"sea"}, "c.png": {"sun", "air"}, "d.png": {"red fox"}}
    assert stored(out) == edited
    assert not pixmill.append(source, out, sync=True).written

    rows[0], rows[2] = "sky,1", "sun|dust,30"
    pixmill.append(source_of(source, {"t.csv": table("file,tags,n", *rows)}), out, sync=True)
    assert stored(out) == {**edited, "a.png": {"air"}}
    assert sorted(n for split in ("train", "test") for n in pixmill.open(out, split).columns["n"]) == [1, 2, 4, 30]
    assert pixmill.verify(out).ok


def test_values_are_corrected_cell_by_cell(tmp_path):
    source, out = converted(tmp_path, table("file,age,mass", "1,10", "2,20", "3,", "4,40"), task="values")
    pixmill.edit(out, labels=fix(tmp_path, "file;mass\na.png;10,5\nb.png;\nc.png;30\n"), rename={"age": "years"})
    pixmill.edit(out, labels={"d.png": {"years": 5}})
    pairs = {"a.png": (1, 10.5), "b.png": (2, 20), "c.png": (3, 30), "d.png": (5, 40)}
    assert stored(out) == {key: {"years": years, "mass": mass} for key, (years, mass) in pairs.items()}
    assert not pixmill.append(source, out, sync=True).written
    with pytest.raises(pixmill.UsageError, match="cannot be merged"):
        pixmill.edit(out, merge={"sum": ["years", "mass"]})
    pixmill.edit(out, drop_classes="years", split="train")
    assert sorted(pixmill.open(out).targets.tolist()) == [[10.5], [20], [30], [40]]


def test_captions_are_replaced(tmp_path):
    source, out = converted(tmp_path, table("file,caption", "one", "two", "three", "four"))
    pixmill.edit(
        out, labels=fix(tmp_path, "file,caption\na.png,uno\na.png,eins\nb.png,\nc.png,[]\n"), drop_keys="d.png"
    )
    assert stored(out) == {"a.png": ["uno", "eins"], "b.png": ["two"], "c.png": []}
    assert not pixmill.append(source, out, sync=True).written


@pytest.mark.parametrize(("task", "own"), [("values", {"a": 1}), ("multilabel", {"a"})])
def test_a_set_like_another_has_all_its_columns(tmp_path, task, own):
    _, model = converted(tmp_path, table("file,b,a,c", "1,0,1", "0,1,1", "1,1,0", "0,0,1"), task=task)
    source = source_of(tmp_path / "new", {"t.csv": table("file,a,b", "1,", "1,1", "1,1", "1,1")})
    pixmill.convert(source, tmp_path / "like", like=model, source_splits="test", workers=1)
    assert pixmill.open(tmp_path / "like", "test").target_names == ["b", "a", "c"]
    assert stored(tmp_path / "like")["a.png"] == own
