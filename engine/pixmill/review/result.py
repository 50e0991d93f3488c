"""What `pixmill.audit` returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pixmill.review.checklist import Check
from pixmill.review.findings import KINDS, Findings

MOST_LISTED = 10_000
"""The most findings of each kind, and the most ranked labels, that the JSON lists. The CSV has every finding."""


@dataclass(frozen=True)
class RankedLabel:
    key: str
    split: str
    label: str
    label_chance: float
    rival: str
    """The likeliest other class."""
    rival_chance: float
    listed: bool
    """Whether the disagreement is confident, and so a finding."""


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of an audit: the checks that ran, their findings, and the dataset's statistics."""

    path: Path
    checks: tuple[Check, ...]
    findings: Findings
    facts: dict[str, Any]
    """Class counts and weights, histograms, original sizes and rejects."""
    model: str | None
    label_ranking: tuple[RankedLabel, ...]
    """The most doubtful tenth of the labels, the worst first. Only the confident disagreements are also findings."""
    notes: tuple[str, ...]
    html: Path | None = None
    csv: Path | None = None

    @property
    def ok(self) -> bool:
        """True if no check failed. Leakage between splits is one of the checks."""
        return all(check.passed is not False for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "ok": self.ok,
            "checks": [asdict(check) for check in self.checks],
            "finding_counts": self.findings.counts,
            "findings": [asdict(found) for kind in KINDS for found in self.findings.of_kind(kind, MOST_LISTED)],
            "model": self.model,
            "label_ranking": [asdict(label) for label in self.label_ranking],
            **self.facts,
            "notes": list(self.notes),
            "html": self.html and str(self.html),
            "csv": self.csv and str(self.csv),
        }

    def __repr__(self) -> str:
        failed = [check.name for check in self.checks if check.passed is False]
        found = {kind: count for kind, count in self.findings.counts.items() if count}
        return f"<audit of {str(self.path)!r}: failed checks {failed}, findings {found}>"
