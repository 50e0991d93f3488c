import pytest

from pixmill import SourceError
from pixmill.sources.classes import read_classes


@pytest.mark.parametrize(
    ("names", "text", "encoding"),
    [
        (("b", "a"), "b \r\n\r\na\r\n", "utf-8-sig"),
        (("猫", "狗"), "猫\n狗", "utf-16"),
        (("猫", "狗"), "猫\n狗", "gbk"),
        (("café", "thé vert"), "café\rthé vert", "latin-1"),
        (("b", "a"), '{"a": 1, "b": 0}', "utf-8"),
        (("b", "a"), '{"1": "a", "0": "b"}', "utf-8"),
        (("b", "a"), '["b", "a"]', "utf-8"),
    ],
)
def test_class_files_as_people_save_them(tmp_path, names, text, encoding):
    (tmp_path / "classes").write_bytes(text.encode(encoding))
    assert read_classes(tmp_path / "classes") == names


@pytest.mark.parametrize("text", ["", "a\na", '{"a": 1}', "[" * 100_000], ids=["empty", "twice", "gap", "deep"])
def test_a_bad_class_file_is_named(tmp_path, text):
    (tmp_path / "classes.txt").write_text(text)
    with pytest.raises(SourceError, match=r"classes\.txt"):
        read_classes(tmp_path / "classes.txt")
