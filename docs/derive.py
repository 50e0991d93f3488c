"""Writes flags.md and api.md from the code. A test fails while they are stale.

The API is read from the source files, so the page needs no PyTorch and spells each type as the code does.
"""

import ast
import inspect
import re
from pathlib import Path

import typer

import pixmill
from pixmill.cli.app import app
from pixmill.settings.declaration import Group

DOCS, ENGINE = Path(__file__).parent, Path(pixmill.__file__).parent
NOTICE = "`python docs/derive.py` writes this page from the code."
SECTIONS = {
    "Making and changing datasets": (
        "convert generate_from_directory inspect append edit augment audit verify export push pull Observer"
    ),
    "Reading": "open Dataset load_cifar_batch",
    "Training": "Loader Augment View DetectionLoader Mosaic mix",
}
RESULTS = {
    "Summary": "pipeline.summary",
    "Appended": "pipeline.summary",
    "Inspection": "pipeline.inspection",
    "Edited": "editing.api",
    "Augmented": "augmenting.api",
    "Audit": "review.result",
    "Verdict": "store.verify",
    "Exported": "exporting.api",
    "Transferred": "store.remote.transfer",
}
BASES = {"EpochLoader": "train.epochs"}
"""Classes whose members users meet in their subclasses."""
INTERNAL = {"of_snapshot", "load", "near", "fetch_ahead", "own_targets", "is_in_bucket", "batch_sampler"}
INTERNAL |= {
    "stored_rows",
    "stored_targets",
    "stored_fields",
    "stored_boxes",
    "jitter",
    "mixes",
    "in_epoch",
    "as_samples",
}
WIDTH = 110


def cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def table(heading, rows):
    return "\n".join([f"| {heading} | |", "|---|---|", *(f"| {cell(name)} | {cell(text)} |" for name, text in rows)])


def flag_row(parameter):
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    text = re.sub(r"\[default: (.*)\]", r"Default: \1.", parameter.help or "")
    if parameter.param_type_name == "argument":
        return f"`{parameter.metavar}`", text
    if parameter.default is not None and parameter.default is not False:
        text += f" Default: {'on' if parameter.default is True else parameter.default}."
    return f"`{names}{f' {parameter.metavar}' if parameter.metavar else ''}`", text


def command_section(name, command, of_convert):
    """Flags that `convert` has explained already are only named."""
    summary = re.sub(r"\n\n\x08\n.*", "", inspect.cleandoc(command.help), flags=re.DOTALL)
    words = command.collect_usage_pieces(None)[1:]
    groups, shared = {"argument": [], **{group.value.lower(): [] for group in Group}, "flag": []}, []
    for parameter in command.params:
        row, title = flag_row(parameter), getattr(parameter, "rich_help_panel", None)
        if parameter.param_type_name == "argument":
            groups["argument"].append(row)
        elif name != "convert" and row in of_convert:
            shared.append(f"`{parameter.opts[0]}`")
        else:
            groups[title.lower() if title and name == "convert" else "flag"].append(row)
    parts = [f"## {name}", f"`{' '.join(['pixmill', name, *words])}`", summary]
    parts += [table(title, rows) for title, rows in groups.items() if rows]
    if shared:
        takes_all = len(shared) == sum(flag.startswith("`-") for flag, _ in of_convert)
        parts.append("It takes every flag of `convert`." if takes_all else f"As for `convert`: {', '.join(shared)}.")
    return "\n\n".join(parts)


def flags_page():
    commands = typer.main.get_command(app).commands
    of_convert = [*map(flag_row, commands["convert"].params)]
    opening = (
        f"{NOTICE} `pixmill COMMAND --help` has examples, and `pixmill convert --help-all` lists every flag.\n"
        "`pixmill --install-completion` lets your shell complete commands, flags and their choices.\n"
        "In [Python](api.md), `--max-side 512` is `max_side=512`, and `--no-exif` is `exif=False`."
    )
    contents = ", ".join(f"[{name}](#{name})" for name in commands)
    sections = [command_section(name, command, of_convert) for name, command in commands.items()]
    return "\n\n".join(["# Commands and flags", opening, contents, *sections]) + "\n"


def statements(module):
    return ast.parse(ENGINE.joinpath(*module.split(".")).with_suffix(".py").read_text("utf-8")).body


def definition(module, name):
    return next(node for node in statements(module) if getattr(node, "name", None) == name)


def spelt(parameter, annotation, default):
    hint = annotation.value if isinstance(annotation, ast.Constant) else annotation and ast.unparse(annotation)
    return parameter + (f": {hint}" if hint else "") + (f" = {ast.unparse(default)}" if default else "")


def parameters(function, typed=True):
    given = function.args
    defaults = [None] * (len(given.args) - len(given.defaults)) + given.defaults + given.kw_defaults
    pairs = zip(given.args + given.kwonlyargs, defaults, strict=True)
    words = [spelt(each.arg, each.annotation if typed else None, default) for each, default in pairs]
    words[len(given.args) : len(given.args)] = ["*"] * bool(given.kwonlyargs)
    words += [f"**{given.kwarg.arg}"] if given.kwarg else []
    return [word if typed else word.replace(" = ", "=") for word in words if word != "self"]


def signature(name, words, returns=None):
    lines = [f"{name}("]
    for number, word in enumerate(words, 1):
        if len(lines[-1]) + len(word) > WIDTH:
            lines[-1:] = [lines[-1].rstrip(), "    "]
        lines[-1] += word + ", " * (number < len(words))
    return "```text\n" + "\n".join(lines) + ")" + (f" -> {ast.unparse(returns)}" if returns else "") + "\n```"


def members(node):
    """By name: how each is written, and its docstring. A base's come after the class's own."""
    found = {}
    for each, following in zip(node.body, [*node.body[1:], None], strict=True):
        if isinstance(each, ast.AnnAssign):
            default = None if isinstance(each.value, ast.Call) else each.value
            text = following.value.value if isinstance(following, ast.Expr) else ""
            found[each.target.id] = spelt(each.target.id, each.annotation, default), text
        elif isinstance(each, ast.FunctionDef):
            if any("property" in ast.unparse(decorator) for decorator in each.decorator_list):
                form = spelt(each.name, each.returns, None)
            else:
                form = f"{each.name}({', '.join(parameters(each, typed=False))})"
            found.setdefault(each.name, (form, ast.get_docstring(each) or ""))
    for base in (ast.unparse(base).partition("[")[0] for base in node.bases):
        inherited = members(definition(BASES[base], base)) if base in BASES else {}
        found |= {name: member for name, member in inherited.items() if name not in found}
    return {name: member for name, member in found.items() if not name.startswith("_") and name not in INTERNAL}


def entry(prefix, module, name):
    node, parts = definition(module, name), [f"### {name}"]
    if isinstance(node, ast.FunctionDef):
        return "\n\n".join([*parts, signature(prefix + name, parameters(node), node.returns), ast.get_docstring(node)])
    parts += [
        signature(prefix + name, parameters(each)) for each in node.body if getattr(each, "name", "") == "__init__"
    ]
    found = [(f"`{form}`", text) for form, text in members(node).values()]
    rows, others = [row for row in found if row[1]], ", ".join(form for form, text in found if not text)
    parts += [
        ast.get_docstring(node),
        rows and table("member", rows),
        others and f"{'Also' if rows else 'Members'}: {others}.",
    ]
    return "\n\n".join(filter(None, parts))


def api_page():
    homes = pixmill._HOMES
    if unplaced := set(homes) - {*" ".join(SECTIONS.values()).split(), *RESULTS}:
        raise LookupError(f"add {sorted(unplaced)} to a section in {__file__}")
    parts = [
        "# The Python API",
        f"{NOTICE} Keywords that mirror flags are explained [with those](flags.md).\n"
        "`PathLike` is a str or a path, and `Paths` is one or several. `Pixels`, `Ints` and `Floats` are numpy arrays.",
    ]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(entry("pixmill.", homes[name], name) for name in names.split())]
    imports = [node for node in statements("torch.__init__") if isinstance(node, ast.ImportFrom)]
    parts += ["## PyTorch", "These need the `torch` extra."]
    for node in imports:
        if node.module.startswith("pixmill.torch."):
            parts.append(entry("pixmill.torch.", node.module.removeprefix("pixmill."), node.names[0].name))
    parts += ["## Results", *(entry("", module, name) for name, module in RESULTS.items())]
    errors = [node for node in statements("base.errors") if isinstance(node, ast.ClassDef)]
    rows = [(f"`{node.name}({', '.join(map(ast.unparse, node.bases))})`", ast.get_docstring(node)) for node in errors]
    return "\n\n".join([*parts, "## Errors", table("in `pixmill`", rows)]) + "\n"


PAGES = {"flags.md": flags_page, "api.md": api_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (DOCS / name).write_text(page(), "utf-8", newline="\n")
