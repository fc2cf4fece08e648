"""The options that select what to export or search."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from figpoint.filters import Filter
from figpoint.licenses import check_license_name
from figpoint.results import ArrowKind, Colour, MarkerKind, Modality

if TYPE_CHECKING:
    PointerKind = ArrowKind | MarkerKind
else:  # Typer takes its choices from a single enumeration
    PointerKind = StrEnum("PointerKind", (*ArrowKind, *MarkerKind))


def _check_licenses(names: list[str] | None) -> list[str] | None:
    for name in names or ():
        try:
            check_license_name(name)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error
    return names


def _check_score(score: float | None) -> float | None:
    if score is not None and not 0 <= score <= 1:  # Typer's range check passes NaN
        raise typer.BadParameter(f"{score} is not between 0 and 1.")
    return score


def _build_score_option(name: str, help: str) -> object:
    return typer.Option(name, metavar="0..1", callback=_check_score, help=help)


MinScore = Annotated[float, _build_score_option("--min-score", "Only arrows and markers with at least this score.")]
MinRegionScore = Annotated[
    float | None, _build_score_option("--min-region-score", "Only regions with at least this expected Dice.")
]
MinPhraseScore = Annotated[
    float | None, _build_score_option("--min-phrase-score", "Only phrases with at least this expected word F1.")
]
Kinds = Annotated[
    list[PointerKind] | None, typer.Option("--kind", help="Only arrows or markers of this kind; repeatable.")
]
Colours = Annotated[
    list[Colour] | None,
    typer.Option("--colour", metavar="NAME", help="Only arrows or markers of this colour; repeatable."),
]
Modalities = Annotated[
    list[Modality] | None,
    typer.Option(
        "--modality",
        metavar="NAME",
        case_sensitive=False,
        help=f"Only panels of this modality; repeatable. One of {', '.join(Modality)}.",
    ),
]
Licenses = Annotated[
    list[str] | None,
    typer.Option("--license", callback=_check_licenses, help='Only this licence, such as "CC BY"; repeatable.'),
]
Commercial = Annotated[bool, typer.Option("--commercial", help="Only licences that allow commercial use.")]
ArrowsMissing = Annotated[
    bool | None,
    typer.Option(
        "--arrows-missing/--no-arrows-missing",
        help="Only, or none of, the figures whose caption mentions arrows that were not detected.",
    ),
]


def build_filter(
    *,
    min_score: MinScore = 0.0,
    min_region_score: MinRegionScore = None,
    min_phrase_score: MinPhraseScore = None,
    kinds: Kinds = None,
    colours: Colours = None,
    modalities: Modalities = None,
    licenses: Licenses = None,
    commercial: Commercial = False,
    arrows_missing: ArrowsMissing = None,
) -> Filter:
    """Return the filter for the options' values. An option that was not given sets no condition."""
    return Filter(
        min_score=min_score,
        min_region_score=min_region_score or 0.0,
        min_phrase_score=min_phrase_score or 0.0,
        kinds=tuple(map(str, kinds or ())),
        colours=tuple(map(str, colours or ())),
        modalities=tuple(map(str, modalities or ())),
        licenses=tuple(licenses or ()),
        commercial=commercial,
        arrows_missing=arrows_missing,
    )
