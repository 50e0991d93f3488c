import inspect
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pixmill
from pixmill.settings.keywords import APPEND, CONVERT
from pixmill.settings.recipe import Recipe
from pixmill.settings.request import RecipeRequest
from pixmill.settings.values import RejectLimit, parse_bytes, parse_colour, parse_reject_limit, parse_sizes, parse_split
from pixmill.system import machine
from pixmill.train.loader import LoaderKeywords


def test_settings_are_read_as_people_write_them():
    assert parse_sizes(["64X48", 32, "32"]) == ((32, 32), (64, 48))
    assert parse_sizes((64, 48)) == ((64, 48),)
    assert parse_split("Train=70, valid=10%, test=20") == parse_split({"train": 0.7, "val": 0.1, "test": 0.2})
    assert parse_split("train") == (1, 0, 0)
    assert [parse_colour("", value) for value in ("red", "#010203", 7, "1, 2,3")] == [
        (255, 0, 0),
        (1, 2, 3),
        (7, 7, 7),
        (1, 2, 3),
    ]
    assert parse_bytes("", "1.5GiB") == parse_bytes("", "1536m") == 3 << 29
    assert [parse_reject_limit(value).allowed(1000) for value in (0, "7", "5%", 0.25)] == [0, 7, 50, 250]
    assert [RejectLimit().allowed(images) for images in (50, 5000)] == [100, 500]


@given(st.text("0123456789.,=%xGM- trainvlesf", max_size=20) | st.text())
def test_any_text_is_parsed_or_refused_clearly(text):
    with suppress(pixmill.UsageError):
        assert sum(parse_split(text)) == pytest.approx(1)
    with suppress(pixmill.UsageError):
        assert min(parse_sizes(text)[0]) >= 1
    with suppress(pixmill.UsageError):
        assert max(parse_colour("", text)) <= 255
    with suppress(pixmill.UsageError):
        assert parse_bytes("", text) >= 1 << 20
    with suppress(pixmill.UsageError):
        assert parse_reject_limit(text).allowed(10) >= 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("size", 0),
        ("size", "3x"),
        ("size", 10**6),
        ("fit", "zoom"),
        ("split", "train=0.5"),
        ("split", "train=1,train=0"),
        ("group_by", "("),
        ("workers", 0),
        ("memory", "2"),
        ("background", "blurple"),
        ("format", "tfrecord"),
        ("max_rejects", "-1"),
        ("limit_per_class", 0),
    ],
)
def test_a_wrong_setting_is_named_before_any_work(dump, tmp_path, name, value):
    with pytest.raises(pixmill.UsageError, match="--" + name.replace("_", "-")):
        pixmill.convert(dump, tmp_path / "out", **{name: value})
    assert not (tmp_path / "out").exists()


def test_a_recipe_survives_json_and_unknown_keys():
    recipe = Recipe(sizes=((8, 4), (9, 9)), split=(0.5, 0.25, 0.25), classes=("b", "a"))
    assert Recipe.from_json({**json.loads(json.dumps(recipe.to_json())), "later": 1}) == recipe


@pytest.mark.parametrize(("name", "settings"), [("convert", CONVERT), ("inspect", CONVERT), ("append", APPEND)])
def test_each_setting_is_a_keyword_with_its_type_and_default(name, settings):
    shown = inspect.signature(getattr(pixmill, name)).parameters
    assert all(shown[each.keyword].default == each.default for each in settings)
    assert (shown["workers"].annotation, shown["memory"].annotation) == (int | None, int | str | None)


def test_keywords_that_are_handed_on_are_typed_as_their_taker_has_them():
    own = {name: each.annotation for name, each in inspect.signature(pixmill.Loader).parameters.items()}
    named = ("dataset", "batch_size", "rank", "world_size")
    assert LoaderKeywords.__annotations__ == {name: hint for name, hint in own.items() if name not in named}


def test_an_unknown_keyword_is_refused(dump, tmp_path):
    with pytest.raises(TypeError, match=r"convert\(\) got an unexpected keyword argument 'sizes'"):
        pixmill.convert(dump, tmp_path / "out", sizes=8)
    with pytest.raises(TypeError, match="'size'"):
        pixmill.append(dump, tmp_path / "out", size=8)


def test_a_target_supplies_only_what_the_user_left_open():
    assert RecipeRequest.of(size=None)("detect", 640, "letterbox") == Recipe(((640, 640),), "letterbox", task="detect")
    assert RecipeRequest.of(size=32, fit="stretch")("detect", 640, "letterbox") == Recipe(task="detect")
    assert [RecipeRequest.of(**each).task for each in ({}, {"boxes": False}, {"crops": True})] == [
        None,
        "classify",
        "crops",
    ]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/job/step",
            {"job/memory.max": "5000000", "job/memory.stat": "anon 1000000\nfile 9", "job/cpu.max": "9 10"},
        ),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": "5000000",
                "memory/job/memory.stat": "total_rss 1000000",
                "cpu,cpuacct/cpu.cfs_quota_us": "9",
                "cpu,cpuacct/cpu.cfs_period_us": "10",
            },
        ),
    ],
)
def test_a_cgroup_limits_memory_and_cores(tmp_path, monkeypatch, membership, files):
    for name, text in {**files, "self": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "self")
    assert (machine.free_memory(), machine.usable_cores()) == (4_000_000, 1)
