"""The stages that read pixels, and the loop over them. The library, `analyze` and the Celery tasks all run these."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from figpoint import captions, limits
from figpoint.draft import Draft
from figpoint.enrichment.modality import assign_modalities
from figpoint.enrichment.regions import enrich_regions
from figpoint.finish import build_result
from figpoint.imaging.arrays import Pixels
from figpoint.imaging.decoding import DecodedImage
from figpoint.methods.registry import load_method
from figpoint.results import Arrow, Marker, Pointer, Result, Stage


def _partition_pointers(pointers: Sequence[Pointer]) -> tuple[tuple[Arrow, ...], tuple[Marker, ...]]:
    arrows = tuple(pointer for pointer in pointers if isinstance(pointer, Arrow))
    return arrows, tuple(pointer for pointer in pointers if isinstance(pointer, Marker))


def split_panels(pixels: Pixels, draft: Draft) -> Draft:
    """Detect the panels and assign each its sub-caption and modality."""
    length = len(draft.caption or "")
    limits.check_limit(limits.MAX_CAPTION_CHARACTERS, length, reason="caption_too_long", unit="caption characters")
    panels = load_method(draft.method).detect_panels(pixels, draft.caption)
    limits.check_limit(limits.MAX_PANELS, len(panels), reason="too_many_panels", unit="panels")
    panels = captions.assign_subcaptions(draft.caption, panels)
    return replace(draft, panels=assign_modalities(pixels, panels, draft.caption))


def propose_candidates(pixels: Pixels, draft: Draft) -> Draft:
    """Propose marker candidates in the image panels."""
    return replace(draft, candidates=load_method(draft.method).propose_candidates(pixels, draft.panels))


def classify_candidates(pixels: Pixels, draft: Draft) -> Draft:
    """Keep the candidates that are arrows or markers, and assign each its phrase."""
    arrows, markers = _partition_pointers(
        load_method(draft.method).classify_candidates(pixels, draft.candidates, draft.caption)
    )
    limits.check_limit(
        limits.MAX_ARROWS, len(arrows) + len(markers), reason="too_many_arrows", unit="arrows and markers"
    )
    arrows, markers = captions.assign_phrases(draft.caption, draft.panels, arrows, markers)
    return replace(draft, candidates=(), arrows=arrows, markers=markers)


def grow_regions(pixels: Pixels, draft: Draft) -> Draft:
    """Segment the targets of the arrows and markers, and add each region's phrase, concepts and embedding."""
    pointers, regions = load_method(draft.method).segment_regions(pixels, draft.panels, (*draft.arrows, *draft.markers))
    arrows, markers = _partition_pointers(pointers)
    context = "\n".join((draft.caption or "", *draft.mentions))
    return replace(draft, arrows=arrows, markers=markers, regions=enrich_regions(pixels, regions, pointers, context))


STAGES: dict[Stage, Callable[[Pixels, Draft], Draft]] = {
    Stage.SPLIT: split_panels,
    Stage.BINARIZE: propose_candidates,
    Stage.CLASSIFY: classify_candidates,
    Stage.GROW: grow_regions,
}


def run_pipeline(image: DecodedImage, metadata: Result, on_stage: Callable[[Stage], None] | None = None) -> Result:
    """Run every stage on one figure.

    Args:
        image: The decoded figure.
        metadata: A result without findings, with the figure's `id`, `caption`, `method` and provenance.
        on_stage: Called before each stage, so that the caller can attribute an exception to it.

    Raises:
        FigureError: The figure exceeds a limit.
    """
    mentions = metadata.source.mentions if metadata.source else ()
    draft = Draft(method=metadata.method, caption=metadata.caption, mentions=mentions)
    for stage, run_stage in STAGES.items():
        if on_stage:
            on_stage(stage)
        draft = run_stage(image.pixels, draft)
    return build_result(draft, replace(metadata, width=image.width, height=image.height), image.scale)
