"""Reviewed findings as rows of the label format, which `figpoint evaluate` and the training command read."""

from collections.abc import Sequence
from typing import Any

from figpoint.imaging import geometry
from figpoint.results import Result
from figpoint.reviews.records import Finding, ReviewStatus


def build_label_row(result: Result, findings: Sequence[Finding], image_path: str) -> dict[str, Any] | None:
    """Return the labels of one figure, or None if none of `findings` is reviewed.

    Only values that a reviewer confirmed become labels. An unreviewed pointer becomes an `ignore` box, and a rejected
    one is omitted, so that detecting it again counts as an error.
    """
    if all(finding.status == ReviewStatus.UNREVIEWED for finding in findings):
        return None
    excluded_statuses = (ReviewStatus.UNREVIEWED, ReviewStatus.REJECTED)
    confirmed_findings = [finding for finding in findings if finding.status not in excluded_statuses]
    row: dict[str, Any] = {
        "id": result.id,
        "image": image_path,
        "caption": result.caption,
        "article": result.article or result.id,
        "license": result.license,
        "source": "review",
        "width": result.width,
        "height": result.height,
        "arrows": [_build_pointer_label(finding) for finding in confirmed_findings if finding.arrow],
        "ignore": [
            finding.pointer.box for finding in findings if finding.pointer and finding.status == ReviewStatus.UNREVIEWED
        ],
    }
    if any(finding.marker and finding.status != ReviewStatus.UNREVIEWED for finding in findings):
        row["markers"] = [_build_pointer_label(finding) for finding in confirmed_findings if finding.marker]
    panels = [finding.panel for finding in findings if finding.panel]
    if len(panels) == 1 and panels[0].reviewed:
        row["modality"] = panels[0].modality
    elif any(panel.reviewed for panel in panels):
        row["panels"] = [
            {"box": panel.box, "kind": panel.kind, "modality": panel.modality if panel.reviewed else None}
            for panel in panels
        ]
    return row


def _build_pointer_label(finding: Finding) -> dict[str, Any]:
    pointer, region = finding.pointer, finding.region if finding.is_outline_confirmed else None
    assert pointer is not None
    label: dict[str, Any] = {
        "kind": pointer.kind,
        "colour": pointer.colour,
        "phrase": pointer.phrase if finding.is_phrase_confirmed else None,
    }
    if arrow := finding.arrow:
        length = geometry.compute_longer_side(arrow.box)
        tail = [round(value - length * step, 1) for value, step in zip(arrow.tip, arrow.direction, strict=True)]
        label |= {"tip": arrow.tip, "direction": arrow.direction, "from": tail, "target": region and region.box}
    else:
        label["box"] = pointer.box
    if region and pointer.kind not in ("circle", "box"):  # the format gives these no outline
        label |= {"outline": region.polygon, "target_type": pointer.target_type}
    return label
