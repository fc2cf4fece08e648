"""The data set card: a README.md whose front matter tells `datasets` where the splits are."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from figpoint.exports.grounding.findings import Exclusion
from figpoint.exports.grounding.splits import HELD_OUT_PERCENT, Split
from figpoint.filters import Filter

SIGNATURE = "# Written by figpoint."

_DESCRIPTION = f"""\
Each row is one phrase from a figure's caption, the panel that it describes, and the mask of every instance that the
authors pointed at. Models produced the phrases and masks, so some are wrong. Instances that nobody pointed at are not
labelled. Load it with `datasets.load_dataset(directory)`.

| column | meaning |
|---|---|
| `image` | The panel as a JPEG. Detected arrows and markers are inpainted, as are decoys of the same shapes. |
| `phrase`, `concepts`, `target_type` | The caption's words, their ontology terms, and the sort of object. |
| `mask`, `boxes` | 255 on every instance, and each instance's `[left, top, right, bottom]`, in pixels of `image`. |
| `region_score`, `phrase_score` | The expected Dice and word F1: the lowest among the instances. |
| `reviewed` | Whether a person reviewed every instance. |
| `modality`, `caption` | The panel's modality, and its sub-caption or else the figure's caption. |
| `license_id`, `attribution` | The figure's licence, null if unknown or reserved, and the credit to give. |
| `split` | By article, with {HELD_OUT_PERCENT}% each for validation and test. Identical images share a split. |
| the other columns | The row's id, and the figure, panel, regions and pointers that it came from. |

The images belong to their copyright holders. Check each row's licence before you share it: a null `license_id` grants
nothing, NC forbids commercial use, and ND forbids sharing modified images such as these."""


@dataclass
class Statistics:
    """Counts of what was read, written and left out."""

    figure_count: int = 0
    failed_figure_count: int = 0
    exported_figure_count: int = 0
    exported_pointer_count: int = 0
    rows_by_split: Counter[str] = field(default_factory=Counter)
    rows_by_modality: Counter[str] = field(default_factory=Counter)
    rows_by_license: Counter[str] = field(default_factory=Counter)
    exclusions: Counter[Exclusion] = field(default_factory=Counter)
    model_versions: set[str] = field(default_factory=set)


def render_card(statistics: Statistics, result_filter: Filter) -> str:
    """Return the card as Markdown."""
    splits = [split for split in Split if statistics.rows_by_split[split]] or [Split.TRAIN]
    front_matter = [
        "---",
        SIGNATURE,
        "task_categories:\n- image-segmentation",
        "configs:\n- config_name: default\n  data_files:",
        *(f"  - split: {split}\n    path: {split}-*.parquet" for split in splits),
        "---",
    ]
    pointer_count = statistics.exported_pointer_count + statistics.exclusions.total()
    conditions = [(name, value) for name, value in vars(result_filter).items() if value != getattr(Filter(), name)]
    sections = [
        "\n".join(front_matter),
        "# Phrase grounding in biomedical figures",
        _DESCRIPTION,
        "## Counts",
        f"{statistics.rows_by_split.total():,} rows from {statistics.exported_figure_count:,} of "
        f"{statistics.figure_count:,} figures, for {statistics.exported_pointer_count:,} of {pointer_count:,} arrows "
        f"and markers. {statistics.failed_figure_count:,} figures had failed analysis.",
        _render_table("split", "rows", ((split, statistics.rows_by_split[split]) for split in Split)),
        _render_table("modality", "rows", statistics.rows_by_modality.most_common()),
        _render_table("licence", "rows", statistics.rows_by_license.most_common()),
        "## Left out",
        _render_table("filter", "value", conditions) if conditions else "No filter was applied.",
        _render_table("reason", "arrows and markers", statistics.exclusions.most_common()),
        "## Models",
        "\n".join(f"- {version}" for version in sorted(statistics.model_versions)),
    ]
    return "\n\n".join(sections) + "\n"


def _render_table(key_heading: str, value_heading: str, rows: Iterable[tuple[str, object]]) -> str:
    cells = ((key, ", ".join(value) if isinstance(value, tuple | list) else value) for key, value in rows)
    return "\n".join(
        [f"| {key_heading} | {value_heading} |", "|---|---|", *(f"| {key} | {value} |" for key, value in cells)]
    )
