"""The quick reading of a command line gives what Typer would, or leaves the line to Typer."""

import inspect
from pathlib import Path

import pytest
import typer

from pixmill.cli.app import app
from pixmill.cli.commands import NAMES, load, read_arguments

VALUES = "7", "0.5", "a b=c", "s3://bucket/name/", "007", "1e3", "1_0", "-1", "", "--json"


@pytest.fixture(scope="module")
def by_typer():
    return typer.main.get_command(app).commands


def lines_for(command):
    """Yield each flag with each value, in each spelling and place."""
    arguments = ["x", "y"][: sum(each.param_type_name == "argument" for each in command.params)]
    yield from (arguments, arguments[1:], [*arguments, "z"], ["--", *arguments], [*arguments, "--nonsense"])
    for option in (each for each in command.params if each.param_type_name == "option"):
        for flag in (*option.opts, *option.secondary_opts):
            yield from ([*arguments, flag], [flag, *arguments], [*arguments, f"{flag}=1"])
            yield [flag, "1", *arguments[:1], f"{flag}=2", *arguments[1:]]
            yield from ([*arguments, flag, value] for value in VALUES)


@pytest.mark.parametrize("name", NAMES)
def test_every_line_that_is_read_quickly_means_the_same_to_typer(by_typer, name):
    function, command, count = load(name), by_typer[name], 0
    for words in lines_for(command):
        if (given := read_arguments(function, words)) is None:
            continue
        context, count = command.make_context(name, list(words)), count + 1
        typed = {each for each in context.params if context.get_parameter_source(each).name != "DEFAULT"}
        assert given.keys() == typed, words
        for keyword, value in given.items():
            theirs = context.params[keyword]
            assert plain(value) == plain(theirs), words
    assert count >= len(inspect.signature(function).parameters)


def plain(value):
    """Some releases of Typer hold a path as text, and a list as a tuple, until they call the command."""
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    return value if isinstance(value, int | float) else str(Path(value))


@pytest.mark.parametrize("words", [["a", "b", "--help"], ["a", "b", "--seed", "x"], ["a", "b", "--gray=0"], ["a"]])
def test_help_and_mistakes_are_left_to_typer(words):
    assert read_arguments(load("convert"), words) is None
