"""Works out what is lost by leaving a table unused, and which flags would use it."""

from collections.abc import Sequence

import numpy as np

from pixmill.base.arrays import Mask
from pixmill.settings.command import Flags
from pixmill.sources.proposers.draft import Draft, classes_or_shapes
from pixmill.sources.proposers.table_files import TableFile
from pixmill.sources.proposers.table_guess import Guess
from pixmill.sources.proposers.table_sets import TableSet, Tester
from pixmill.sources.report import Ambiguity, Risk
from pixmill.sources.request import Request
from pixmill.sources.tables.vocabulary import BLOCKS

_UNUSED = "names the images, and is not used"


def check_blocks(files: Sequence[TableFile], request: Request) -> list[TableFile]:
    """Return and report the files that have lines of numbers below each image's name, as WIDER FACE has its boxes."""
    blocks = [file for file in files if file.is_likely and BLOCKS.match(file.text[:4096])]
    reason = (
        "has lines of numbers, such as boxes, below each image's name; for boxes, write a description that reads it as "
        "a table and names its `columns`"
    )
    for file in blocks if request.command.keywords.get("boxes", True) else ():
        risk = Risk.ROWS if file.is_inside and request.kind is None and not request.labels else Risk.LABELS
        request.report.ambiguities.append(Ambiguity(risk, reason, {"for no boxes": {"boxes": False}}, [file.shown]))
    return blocks


def check_unused(
    sets: Sequence[TableSet], used: Sequence[Guess], is_labelled: Mask, drafts: Sequence[Draft], tester: Tester
) -> None:
    """Record an ambiguity for each unused set. `is_labelled` marks the images that have a label without it."""
    for each in sets:
        if all(draft.is_plain for draft in drafts):
            risk, reason, choices = _beside_classes(each, used, is_labelled, tester)
        else:
            risk, reason, choices = _beside_shapes(each, drafts[0], tester)
        has_classes = risk is Risk.LABELS and each.files[0].is_inside and each.may_have_classes
        files = [file.shown for file in each.files]
        tester.request.report.ambiguities.append(Ambiguity(risk, reason, choices, files, has_classes=has_classes))


def _beside_classes(
    each: TableSet, used: Sequence[Guess], is_labelled: Mask, tester: Tester
) -> tuple[Risk, str, dict[str, Flags]]:
    request, options, folders = tester.request, tester.request.recipe.source, tester.folders
    lists, is_inside = (
        [guess for guess in used if guess.divides and not guess.free],
        each.files[0].is_inside,
    )
    flags: Flags = {**each.flags(lists), **({"label_column": None} if options.label_column == "none" else {})}
    unsure = next((guess for guess in each.guesses if guess.problem), None)
    risk, reason, choices = Risk.LABELS, _UNUSED, {f"for the labels in {each.shown}": flags}
    if each.is_submission:
        reason = "is a sample submission, whose labels are made up; it can only give its images' order"
        is_offered = options.label_pattern or (used and not folders.classes)
        choices = {"for that order": {**each.flags(used), "shuffle": False}} if is_offered else {}
    elif each.fault:
        reason += f": {each.fault}"
        choices |= {what: {**flags, **own} for what, own in getattr(each.fault, "choices", {}).items()}
    elif unsure:
        reason += f": {unsure.problem}"
        choices = {f"{what} of {each.shown}": {**flags, **own} for what, own in unsure.offers.items()}
    elif not any(guess.target for guess in each.guesses) and not (options.label_column == "none" and not each.is_bare):
        divides = each.divides and is_inside and not any(guess.split >= 0 for guess in used)
        risk, choices = Risk.SPLITS if divides else Risk.NOTHING, {f"for the splits in {each.shown}": each.flags(used)}
    if each.is_output or request.recipe.layout == "classes":
        return Risk.NOTHING, reason, choices
    if request.labels or options.target_columns or options.label_pattern or not is_inside:
        return risk, reason, choices
    # The source has other labels, so the run would not stop for the lack of any.
    if each.kind == "class" and not each.fault and (folders.ids[each.has_row] >= 0).any():
        reason += ", since it gives them other classes than their folders do"
        return Risk.ROWS, reason, choices | {"for the folders' classes": {"label_column": "none"}}
    if each.kind == "class" and is_labelled.any() and not is_labelled[each.has_row].all():
        return Risk.ROWS, reason, choices | {"for no labels from tables": {"label_column": "none"}}
    named = np.unique(folders.ids[each.has_row])
    is_about_one = len(named) == 1 and 2 * each.has_row.sum() > (folders.ids == named[0]).sum()
    if risk is Risk.LABELS and is_about_one and len(folders.classes) > 1 and (tester.listing.splits < 0).all():
        reason += ". It is about one folder alone, so the other folders may hold masks or crops, and be no classes"
        return Risk.ROWS if request.kind is None else risk, reason, choices | {"for the folders": {"layout": "classes"}}
    return risk, reason, choices


def _beside_shapes(each: TableSet, draft: Draft, tester: Tester) -> tuple[Risk, str, dict[str, Flags]]:
    from pixmill.sources.proposers.documents import format_of

    first, kind, reason = each.files[0], draft.target.get("kind"), f"{_UNUSED}, since other files give their labels"
    is_alone = kind == "boxes" and len(tester.rows.roots) == 1 and first.root.is_folder
    if is_alone and format_of(first.root, first.name, tester.request):
        return Risk.NOTHING, reason, {"to use it": each.flags()}
    may_label = not (each.is_bare or each.fault or each.is_output) and each.may_have_classes
    if (
        may_label
        and first.is_inside
        and draft.is_unasked
        and (kind == "masks" or 3 * draft.paired < 2 * len(tester.rows))
    ):
        raise classes_or_shapes(f"{each.shown} may give each image a class", kind)
    return Risk.NOTHING, reason, {}
