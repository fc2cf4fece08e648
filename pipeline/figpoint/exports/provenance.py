"""The fields that trace an exported row to its figure and credit its authors."""

from urllib.parse import quote

from figpoint import licenses
from figpoint.results import Result, Source

MAX_NAMED_AUTHORS = 10


def build_provenance(result: Result) -> dict[str, object]:
    """Return the figure's id, origin, licence and analyser."""
    return {
        "figure_id": result.id,
        "article": result.article,
        "sha256": result.sha256,
        "license": result.license,
        "license_id": licenses.get_license_id(result),
        "attribution": build_attribution(result),
        "method": result.method,
        "models": result.models,
        "stale": result.stale,
    }


def build_attribution(result: Result) -> str:
    """Return one line with what is known of the figure's authors, title, source, copyright and licence."""
    source = result.source or Source()
    authors = ", ".join(source.authors[:MAX_NAMED_AUTHORS]) + (" et al" if source.authors[MAX_NAMED_AUTHORS:] else "")
    license_id = licenses.get_license_id(result)
    license_url = license_id and licenses.build_license_url(license_id)
    parts = (
        authors,
        source.title and f"“{source.title}”",
        ", ".join(str(part) for part in (source.journal, source.year, source.label) if part),
        f"https://doi.org/{quote(source.doi)}" if source.doi else result.article or source.pmcid or result.id,
        source.copyright_holder and f"© {source.copyright_holder}",
        source.credit,
        f"{license_id} ({license_url})" if license_url else license_id or result.license or "Licence unknown",
    )
    return " ".join(". ".join(part.rstrip(". ") for part in dict.fromkeys(parts) if part).split())
