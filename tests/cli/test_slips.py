"""What a new user types by mistake gets an answer that says what to type."""

import shutil

import pytest
from typer.testing import CliRunner

import pixmill
from making import class_folders, run, write_files
from masking import Told, blocks, write_pairs
from pixmill import native
from pixmill.cli.app import app
from scenes import write_set


def told_by(call, *arguments, **keywords):
    told = Told()
    call(*arguments, observer=told, workers=1, **keywords)
    return told.text


def test_a_size_in_two_words(dump, tmp_path):
    done = run("convert", "--size", 64, 48, dump, tmp_path / "out")
    assert done.returncode == 1 and "write --size 64x48" in done.stderr


def test_an_append_the_wrong_way_round(dump, converted):
    done = run("append", converted, dump)
    assert done.returncode == 1 and "the dataset last" in done.stderr


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"size": (64, 48)}, "--size was 32x32 and is now 64x48"),
        ({"gray": True}, "--gray was off and is now on"),
        ({"limit_per_class": 3}, "--limit-per-class was not given and is now 3"),
    ],
)
def test_changed_settings_are_named_as_they_are_typed(dump, converted, keywords, words):
    with pytest.raises(pixmill.RunError, match=words):
        pixmill.convert(dump, converted, **keywords)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [({"split": 0.8}, "train=0.8"), ({"classes": 5}, "classes takes"), ({"format": 5}, "format takes")],
)
def test_a_keyword_of_the_wrong_type(dump, tmp_path, keywords, words):
    with pytest.raises(pixmill.UsageError, match=words):
        pixmill.convert(dump, tmp_path / "out", **keywords)


@pytest.mark.parametrize(
    ("keyword", "in_a_shell", "in_python"),
    [("dry_run", "`pixmill inspect`", "`pixmill.inspect`"), ("num_workers", "use --workers", "use `workers`")],
)
def test_a_habit_from_another_tool(dump, tmp_path, keyword, in_a_shell, in_python):
    done = run("convert", dump, tmp_path / "out", "--" + keyword.replace("_", "-"))
    assert done.returncode == 2 and in_a_shell in done.stderr
    with pytest.raises(TypeError, match=in_python):
        pixmill.convert(dump, tmp_path / "out", **{keyword: 1})
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("loader", ["Loader", "DetectionLoader"])
def test_a_keyword_of_a_dataloader(converted, loader):
    with pytest.raises(TypeError, match=rf"^{loader}\(\) .*'num_workers'.*`threads`"):
        getattr(pixmill, loader)(pixmill.open(converted), num_workers=4)


def test_a_misspelt_keyword(dump, tmp_path):
    with pytest.raises(TypeError, match="'keep_columns'; did you mean 'keep_column'"):
        pixmill.convert(dump, tmp_path / "out", keep_columns=["age"])


def test_names_in_place_of_a_file_of_classes(dump, tmp_path):
    assert "--classes takes a file" in run("convert", dump, tmp_path / "out", "--classes", "cat,dog").stderr


def test_class_folders_as_the_sources(dump, tmp_path):
    assert "the folder above the class" in told_by(pixmill.convert, [dump / "dog", dump / "eel"], tmp_path / "out")


@pytest.mark.parametrize(
    ("keywords", "is_told"), [({}, True), ({"exact": True}, False), ({"decoder": "pillow"}, False)]
)
def test_an_install_without_the_kernel_says_that_it_is_slow(dump, tmp_path, monkeypatch, keywords, is_told):
    monkeypatch.setattr(native, "load", lambda: None)
    assert ("`pixmill doctor`" in told_by(pixmill.convert, dump / "eel", tmp_path / "out", **keywords)) == is_told


def test_converting_again_after_a_new_split_needs_its_shares(dump, own_copy):
    shares = "train=0.8,val=0.1,test=0.1"
    pixmill.edit(own_copy, split=shares)
    with pytest.raises(pixmill.RunError, match=f"--split was {shares} and is now not given"):
        pixmill.convert(dump, own_copy)
    assert not pixmill.convert(dump, own_copy, split=shares).written


def test_the_images_of_a_detection_set_without_their_labels(tmp_path):
    source = write_set(tmp_path / "voc", "voc", {"train": range(4)})
    with pytest.raises(pixmill.SourceError, match="pass the folder that holds them"):
        pixmill.convert(source / "JPEGImages", tmp_path / "out")


def test_masks_for_a_file_of_boxes(tmp_path):
    source = write_set(tmp_path / "yolo", "yolo", {"train": range(3), "val": [3]})
    with pytest.raises(pixmill.SourceError, match="no outlines; pass the set's folder"):
        pixmill.convert(source / "data.yaml", tmp_path / "out", task="masks")
    masks = write_pairs(tmp_path / "pairs", [blocks(0, [0, 1])]) / "masks"
    with pytest.raises(pixmill.UsageError, match="--masks goes with a folder"):
        pixmill.convert(source / "data.yaml", tmp_path / "out", masks=masks)


def test_a_misspelt_column_of_a_table_that_lies_in_the_source(tmp_path):
    source = class_folders(tmp_path / "src", {"a": 2, "b": 2})
    write_files(source, {"labels.csv": b"file,kind\na/0.png,x\na/1.png,y\nb/0.png,x\nb/1.png,y\n"})
    with pytest.raises(pixmill.PixmillError, match=r'labels\.csv has "file", "kind"'):
        pixmill.convert(source, tmp_path / "out", label_column="knid")


def test_an_audit_beside_the_source_is_not_taken_for_labels(dump, tmp_path):
    source = shutil.copytree(dump, tmp_path / "photos")
    for number in range(30):
        shutil.copy(source / f"cat/{number}.png", source / f"dog/copy{number}.png")
    pixmill.convert(source, tmp_path / "out", workers=1)
    assert pixmill.audit(tmp_path / "out", html=False).csv.parent == tmp_path
    assert "out-audit.csv" not in told_by(pixmill.convert, source, tmp_path / "again")


def test_an_append_after_an_edit_tells_what_the_source_holds(dump, own_copy):
    pixmill.edit(own_copy, drop_classes=["eel"])
    told = told_by(pixmill.append, dump, own_copy)
    assert '"eel" 10' in told and "no label" not in told


def test_a_table_with_two_uses_is_named_once(tmp_path):
    source = write_files(tmp_path / "src", ["1.png", "2.png"])
    write_files(source, {"labels.csv": b"file,label,age\n1.png,x,3\n2.png,y,4\n"})
    told = told_by(pixmill.convert, source, tmp_path / "out", keep_column="age")
    assert told.count("read as label table") == 1
    assert (
        len([each for each in pixmill.inspect(source, keep_column="age").readings if each.reader == "label table"]) == 1
    )


def test_info_names_no_fit_for_a_pack(dump, tmp_path):
    pixmill.convert(dump / "eel", tmp_path / "out", pack=True, max_side=20, workers=1)
    recipe = CliRunner().invoke(app, ["info", str(tmp_path / "out")]).stdout.splitlines()[-1]
    assert "pack, max-side 20" in recipe and "fit" not in recipe
