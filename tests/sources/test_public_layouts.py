import re
from functools import cache

import pytest

from pixmill.system.shell import command_line
from sources.layouts import frames_and_scans, public_sets, tool_exports  # noqa: F401
from sources.layouts.miniature import LAYOUTS
from sources.packing import saved, zip_bytes
from sources.pasting import Pasted, choices_of, commands_in, lay_out


def _without_masks(commands):
    return [each for each in commands if "--task masks" not in each]  # It opens masks, and these are empty.


@pytest.mark.parametrize("source", ["my set", "set.zip"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_it_comes_out_right_or_stops_with_commands_that_work(name, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build, choice, hint = LAYOUTS[name]
    files, line = build(), f"pixmill convert {command_line([source])} out --size 64"
    if source == "set.zip":
        saved(tmp_path / source, zip_bytes({k: v if isinstance(v, str | bytes) else b"" for k, v in files.items()}))
    else:
        lay_out(tmp_path / "my set", files)
    pasted = cache(Pasted)
    offered = choices_of(line) if choice else commands_in(pasted(line).warnings)
    offered = _without_masks(offered)
    results = {each: pasted(each) for each in offered}
    assert all(re.match(rf"pixmill convert .?{source}(.?|[/\\].*) out --size 64", each) for each in offered)
    offered.sort(key=lambda each: not each.startswith(line))  # Those for the whole source first.
    found = next(results[each] for each in offered if (choice or hint) in each) if choice or hint else pasted(line)
    assert found.rows == {path: meaning for path, meaning in files.items() if isinstance(meaning, tuple)}
    for each in _without_masks(commands_in(found.warnings)):
        assert pasted(each).rows
