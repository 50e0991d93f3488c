"""The C files depend on each other one way. A source and its header count as one unit."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "engine" / "pixmill" / "native"
MODULES = {path.parent.name: [path.parent.name] for path in NATIVE.glob("*/module.c")}
MODULES["images"] += ["common", "jpeg", "lines", "resize"]
DEFINITION = re.compile(r"^(?!static|INLINE|FAST|typedef|#)\w[\w *]*?(\w+)\([^;{]*\) \{", re.MULTILINE)


def dependencies(files):
    """For each unit, the others whose header it includes or whose exported functions it names."""
    code = {name: re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL) for name, text in files.items()}
    owners = {function: Path(name).stem for name, text in code.items() for function in DEFINITION.findall(text)}
    graph = {Path(name).stem: set() for name in code}
    for name, text in code.items():
        used = set(re.findall(r'#include "(?:[\w./]*/)?(\w+)\.h"', text))
        if name.endswith(".c"):
            used |= {owners[word] for word in re.findall(r"\w+", text) if word in owners}
        graph[Path(name).stem] |= used - {Path(name).stem}
    return graph


def test_the_resizer_knows_no_codec():
    included = {name for path in NATIVE.glob("resize/*") for name in re.findall(r"\.\./(\w+)/", path.read_text())}
    assert included == {"common"}


@pytest.mark.parametrize("module", sorted(MODULES))
def test_includes_and_calls_form_no_circle(module):
    paths = [path for folder in MODULES[module] for path in NATIVE.glob(f"{folder}/*.[ch]")]
    graph = dependencies({path.name: path.read_text() for path in paths})
    assert "module" in TopologicalSorter(graph).static_order()


@pytest.mark.parametrize("back", ['#include "a.h"\n', "static int c(void) { return first(); }\n"])
def test_a_circle_of_either_kind_is_found(back):
    files = {"a.c": "int first(void) {\n    return second();\n}\n", "b.c": back + "int second(void) { return 1; }\n"}
    with pytest.raises(CycleError):
        TopologicalSorter(dependencies(files)).prepare()
