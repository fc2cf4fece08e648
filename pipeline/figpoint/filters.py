"""The selection of figures, panels and pointers for exports and search."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from figpoint import licenses
from figpoint.results import Panel, Pointer, Result, ResultStatus


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Conditions that must all hold. The default keeps everything, including failed figures.

    Attributes:
        min_score: The lowest `score` of an arrow or marker.
        min_region_score: The lowest `score` of its region. Above 0, a pointer without a region is dropped.
        min_phrase_score: Its lowest `phrase_score`. Above 0, a pointer without one is dropped.
        kinds: The arrow and marker kinds to keep.
        colours: The arrow and marker colours to keep.
        modalities: The modalities of the panels to keep.
        licenses: The licences to keep, in any spelling and version: "CC BY" matches its URL, but not "CC BY-NC".
        commercial: Whether to keep only licences that allow commercial use.
        arrows_missing: The required value of `Result.arrows_missing`.
    """

    min_score: float = 0.0
    min_region_score: float = 0.0
    min_phrase_score: float = 0.0
    kinds: Collection[str] = ()
    colours: Collection[str] = ()
    modalities: Collection[str] = ()
    licenses: Collection[str] = ()
    commercial: bool = False
    arrows_missing: bool | None = None

    def apply(self, results: Iterable[Result]) -> Iterator[Result]:
        """Yield the part of each result that passes, with `panel` and `region` indexes renumbered.

        A figure is dropped if the conditions on pointers leave it no pointer, or `modalities` no panel.

        Raises:
            ValueError: One of `licenses` is not a known licence.
        """
        for name in self.licenses:
            licenses.check_license_name(name)
        return filter(None, map(self.select_findings, results))

    def select_findings(self, result: Result) -> Result | None:
        """Return the part of one result that passes, or None. The record of a hiding or deletion always passes."""
        if result.status in (ResultStatus.HIDDEN, ResultStatus.DELETED):
            return result
        if not self.accepts_license(result) or not self.accepts_figure(result):
            return None
        selects_pointers = any((self.min_score, self.min_region_score, self.min_phrase_score, self.kinds, self.colours))
        if not selects_pointers and not self.modalities:
            return result
        panel_indexes = [index for index, panel in enumerate(result.panels) if self.accepts_panel(panel)]
        new_panel_indexes = {old: new for new, old in enumerate(panel_indexes)}
        arrows, markers = (
            [
                pointer
                for pointer in pointers
                if pointer.panel in new_panel_indexes and self.accepts_pointer(pointer, result)
            ]
            for pointers in (result.arrows, result.markers)
        )
        if not (arrows + markers if selects_pointers else panel_indexes):
            return None
        region_indexes = sorted({pointer.region for pointer in arrows + markers if pointer.region is not None})
        new_region_indexes: dict[int | None, int] = {old: new for new, old in enumerate(region_indexes)}

        def renumber_pointer(pointer: Pointer) -> Pointer:
            panel, region = new_panel_indexes[pointer.panel], new_region_indexes.get(pointer.region)
            return replace(pointer, panel=panel, region=region)

        regions = [result.regions[index] for index in region_indexes]
        return replace(
            result,
            panels=tuple(result.panels[index] for index in panel_indexes),
            arrows=tuple(map(renumber_pointer, arrows)),
            markers=tuple(map(renumber_pointer, markers)),
            regions=tuple(replace(region, panel=new_panel_indexes.get(region.panel, 0)) for region in regions),
        )

    def accepts_license(self, result: Result) -> bool:
        """Return whether the result passes `licenses` and `commercial`."""
        if self.commercial and not licenses.allows_commercial_use(licenses.get_license_id(result)):
            return False
        return not self.licenses or licenses.get_license_key(result) in map(licenses.normalize_license, self.licenses)

    def accepts_figure(self, result: Result) -> bool:
        """Return whether the result passes `arrows_missing`."""
        return self.arrows_missing is None or (not result.error and result.arrows_missing == self.arrows_missing)

    def accepts_panel(self, panel: Panel) -> bool:
        """Return whether the panel passes `modalities`."""
        return not self.modalities or panel.modality in self.modalities

    def accepts_pointer(self, pointer: Pointer, result: Result) -> bool:
        """Return whether an arrow or marker of `result` passes the scores, `kinds` and `colours`."""
        region_score = 0.0 if pointer.region is None else result.regions[pointer.region].score
        return (
            pointer.score >= self.min_score
            and region_score >= self.min_region_score
            and (pointer.phrase_score or 0.0) >= self.min_phrase_score
            and (not self.kinds or pointer.kind in self.kinds)
            and (not self.colours or pointer.colour in self.colours)
        )
