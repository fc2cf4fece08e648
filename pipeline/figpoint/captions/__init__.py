"""Caption analysis: each panel's sub-caption, and the phrase for each arrow or marker."""

from figpoint.captions.mentions import count_required_arrows
from figpoint.captions.negation import find_negated_spans, is_negated
from figpoint.captions.panel_references import list_panel_labels
from figpoint.captions.phrases import assign_phrases
from figpoint.captions.pointer_words import list_marker_kinds, mentions_arrows
from figpoint.captions.subcaptions import assign_subcaptions

__all__ = [
    "assign_phrases",
    "assign_subcaptions",
    "count_required_arrows",
    "find_negated_spans",
    "is_negated",
    "list_marker_kinds",
    "list_panel_labels",
    "mentions_arrows",
]
