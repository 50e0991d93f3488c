import shutil

import pytest

from making import write_files

pytest.importorskip("torch")

from pixmill.torch import SourceDataset


def test_a_zip_with_a_table_is_read_on_demand(tmp_path):
    archive = shutil.make_archive(tmp_path / "images", "zip", write_files(tmp_path / "src", ["1.png", "2.png"]))
    (tmp_path / "t.csv").write_text("id,label,kind\n1,a,y\n2,b,x\n")
    dataset = SourceDataset(archive, labels=tmp_path / "t.csv", label_column="kind")
    assert [dataset.classes[label] for _, label in dataset] == ["y", "x"]
    assert tuple(dataset[0][0].shape) == (3, 40, 48)
