import pytest
from hypothesis import given
from hypothesis import strategies as st

from pixmill import SourceError
from pixmill.base.columns import TextColumn
from pixmill.sources.exclusion import find_named, read_exclusions
from pixmill.store.report import csv_blocks

KEYS = ["=a/1.png", "café/2, 3.png", "猫/4.png", "stays.png"]


def apply(path, content, keys=KEYS):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    warnings = []
    named = find_named(TextColumn.of(keys), read_exclusions(path), warnings)
    return [key for key, is_named in zip(keys, named, strict=True) if not is_named], warnings


TABLE = (
    'key,finding,other_key\n\'=a/1.png,leak,stays.png\n"café/2, 3.png",dark,\n猫/4.png,dark,\n猫/4.png,leak,stays.png\n'
)


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.replace("'=", "="),
        TABLE.encode().decode("cp1252"),
        "sep=;\nTo drop;;\n\nFinding;Key;\nleak;'=a/1.png;\n;;\ndark;café/2, 3.png;\ndark; 猫/4.png ;\n",
        '"key"\t"reason"\n"\'=a/1.png"\t"x"\n"café/2, 3.png"\t"y"\n"猫/4.png"\t"z"',
        'key\n\'=a/1.png\n"café/2, 3.png"\n猫/4.png\n',
        "=a/1.png\n\ncafé/2, 3.png\n猫/4.png",
        "'=a/1.png\r\n./cafe\u0301/2, 3.png \r\n猫\\4.png\r\n",
    ],
)
def test_a_file_as_people_save_it_names_the_same_images(tmp_path, content):
    left, warnings = apply(tmp_path / "list", content)
    assert left == ["stays.png"] and not warnings


@given(st.lists(st.text("ab'=\"-@,;\t \\/é", max_size=5), unique=True, min_size=2), st.data())
def test_a_report_excludes_just_the_keys_that_it_holds(tmp_path_factory, stems, data):
    keys = [f"{stem}.png" for stem in stems]
    chosen = data.draw(st.lists(st.sampled_from(keys[1:])))
    report = b"".join(csv_blocks(("key", "reason"), [(key, "why") for key in chosen]))
    left, warnings = apply(tmp_path_factory.mktemp("reports") / "report.csv", report, keys)
    assert left == [key for key in keys if key not in chosen] and not warnings


def test_names_that_are_not_utf8_or_hold_line_ends_match(tmp_path):
    keys = ["caf\udce9.png", "two\nlines.png", "\rstart.png"]
    report = b"".join(csv_blocks(("key", "x"), [(key, "") for key in keys]))
    assert apply(tmp_path / "list", report, [*keys, "z"]) == (["z"], [])


def test_keys_that_match_nothing_or_several_images_drop_none_and_are_told_of_once(tmp_path):
    left, warnings = apply(tmp_path / "list", "gone.png\ngone.png\n./a.png\n", ["a.png", " a.png"])
    assert len(left) == 2
    assert '2 keys that match no image: "gone.png", "./a.png"' in warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('key,x\na,b\n"open,c\nd,e\n', "line 3: has a quotation mark"),
        ("key,Key\n", "several columns"),
        ("key,x\na,b\0\nc,de\n", "is not a text file"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, content, message):
    with pytest.raises(SourceError, match=message):
        apply(tmp_path / "list", content)
