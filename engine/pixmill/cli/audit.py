"""The `pixmill audit` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pixmill.base.display import counted, examples, printable
from pixmill.cli.describe import breakdown, class_table
from pixmill.cli.flags import JsonFlag, Quiet
from pixmill.cli.output import say, show, show_json, table

if TYPE_CHECKING:
    from pixmill.review.result import Audit

_STATES = {True: "passed", False: "FAILED", None: "skipped"}
_MOST_WEIGHTS = 12


def audit(
    out: Annotated[Path, Argument(metavar="OUT", help="A dataset, or CIFAR files.")],
    check_labels: Annotated[
        bool, Option("--check-labels", help="Look for wrong labels, with a pretrained ResNet-18.")
    ] = False,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Do that with this timm model, or the one in this folder.")
    ] = None,
    likeness: Annotated[
        float | None, Option(metavar="F", help="Of near duplicates: 0.7 to 1, which is exact.  [default: 0.9]")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Exit with 1 on leakage, or if another check fails.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="The page.  [default: OUT-audit.html]")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE", help="The findings.  [default: OUT-audit.csv]")] = None,
    as_json: JsonFlag = False,
    quiet: Quiet = False,
) -> None:
    """Look for leaks, duplicates, bad images and wrong labels.

    \b
      pixmill audit out
      pixmill audit out --check-labels
      pixmill edit out --exclude out-audit.csv
    """
    from pixmill.cli.progress import ProgressDisplay
    from pixmill.review.audit import audit as examine
    from pixmill.review.likeness import ALIKE

    with ProgressDisplay(quiet) as progress:
        result = examine(
            out,
            check_labels=check_labels,
            model=model,
            likeness=ALIKE if likeness is None else likeness,
            html=html or True,
            csv=csv or True,
            observer=progress,
        )
    if as_json:
        show_json(result.to_json())
    elif not quiet:
        show(_report(result))
    if strict or quiet:
        for check in result.checks:
            if check.passed is False:
                say(f"{'error' if strict else 'warning'}: {check.name}: {check.detail}")
    if strict and not result.ok:
        raise SystemExit(1)


def _report(result: Audit) -> str:
    from pixmill.review.findings import KINDS

    facts, findings = result.facts, result.findings
    checks = [(_STATES[check.passed], check.name, check.detail) for check in result.checks]
    found = [
        (f"{count:,}", KINDS[kind], examples((each.key for each in findings.of_kind(kind, 2)), count))
        for kind, count in findings.counts.items()
        if count
    ]
    lines = []
    if facts["imbalance"]:
        weights = [f"{weight:.2f}" for weight in facts["class_weights"][:_MOST_WEIGHTS]]
        lines.append(
            ("imbalance", f"{facts['imbalance']:.2f} (largest class over smallest, in {next(iter(facts['splits']))})")
        )
        lines.append(("weights", " ".join(weights) + " ... (see --json)" * (len(facts["classes"]) > _MOST_WEIGHTS)))
    if sizes := facts["original_sizes"]:
        ends = (f"{sizes['width'][end]}x{sizes['height'][end]}" for end in ("min", "max", "median"))
        lines.append(("originals", "from {} to {}, median {}".format(*ends)))
    lines += [("rejected", breakdown(facts["rejects"])), *(("note", note) for note in result.notes)]
    if result.csv and len(findings):
        listed = f"{printable(result.csv)} ({counted(findings.images, 'image')})"
        lines.append(("to clean", f"run `pixmill edit` or `convert` with --exclude {listed}"))
    lines.append(("look at", printable(result.html or "")))
    parts = (
        class_table({**facts, "placeholders": {}}),
        table(checks, "<<<"),
        table(found, "><<") if found else "no duplicates and no suspect images",
        table(lines, "<<"),
    )
    return "\n\n".join(parts)
