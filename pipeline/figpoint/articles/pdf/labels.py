"""Caption labels, such as "Fig. 2" or "Table S1", and the sentences that cite them."""

import re
from collections import defaultdict
from dataclasses import dataclass

from figpoint.captions.sentences import split_sentences

MAX_SENTENCE_CHARACTERS = 600  # on each side of a citation
MAX_CITED_RANGE = 20  # figures in "Figures 2-5"

CONTINUED = r"[(\[]?(?i:continued|cont['’]d|contd?\b)\.?[)\]]?"

_FIGURE = r"(?:F ?I ?G(?: ?U ?R ?[EA])?|[Ff]ig(?:ure|ura)?|FIgure|Abb(?:ildung)?|图|図)"
_OTHER_FIGURE = r"(?=[A-Z])(?i:s ?c ?h ?e ?m ?e|plate|chart|graph|photo(?:graph)?|image|picture|exhibit|illustration)"
_TABLE = r"(?=[A-Z])(?i:t ?a ?b ?l ?e|tabla|tabel+[ae]|tableau|tab\b|box|algorithm|listing)"
_PREFIX = r"(?:(?i:supp(?:l(?:ement(?:ary|al)?)?)?\.?|supporting|extended data|online|appendix(?: \w{1,2})?)[ —–-]|e)"
_LABEL = re.compile(
    r"(?:\((?i:see figure on \w+ page)\.?\) ?|[^\w\s(\[“\"]{1,2} ?)?"  # a pointer to the artwork may precede the label
    rf"(?P<label>(?P<prefix>{_PREFIX})?"
    rf"(?:(?P<figure>{_FIGURE})|(?P<table>{_TABLE})|(?P<other>{_OTHER_FIGURE})|(?i:central illustration))"
    r"(?:\.?[ -]?"
    r"(?P<number>\(\d{1,2}\)|(?<=[A-Z] )[12] \d(?= \D|$)|(?:[A-Z]{1,2}[.-]?)?\d{1,3}(?:[.-]\d{1,2}(?=[.: ]|$))?"
    r"(?:[A-Za-h](?=[.:](?: |$)|$))?|[IVX]{1,4}(?=[.:]|$| [A-Z]))|(?![^\W\d]))"
    r"(?P<supplement> ?[—–-] ?figure supplement \d+)?)"
    r"(?P<separator> ?[.:|–—‒―│∣](?!\d+\b)[ .:|–—-]*| - | |$)"
)
_LINE_START = re.compile(
    rf"^[^\w\n(]{{0,3}}(?:\d{{1,5}} +)?{_PREFIX}?(?:{_FIGURE}"
    rf"|{_OTHER_FIGURE}(?= *\d)|(?i:central illustration))(?![a-z])"
    r"(?>\.? *[A-Z]{0,2}[\d.]*)(?![a-zA-Z]?[),;]| (?!cont)[a-z]{2,}\b)",
    re.MULTILINE,
)
_PREDICATE = re.compile(
    r"(?:\(?[a-hA-H]\)? )?(?:also |further |clearly )?"
    r"(?:(?:show|illustrate|depict|present|display|summari[sz]e|demonstrate|give|provide|compare|indicate|represent"
    r"|plot|report|reveal|list|describe|contain|highlight|outline|suggest)(?:s|e?d)?|is|are|was|and|or|to|we|for)\b"
    r"|(?i:legends?|captions?)\W*$|(?i:source (?:data|code)|video|animation) \d"
)
_CITATION = re.compile(
    r"(?:[Ff]ig(?:ure|ura)?|FIG(?:URE)?|Abb)s?\.? ?(?P<numbers>S?\d{1,3}(?!\d|\.\d)[A-Za-z]?"
    r"(?:(?:, ?|,? and | ?& ?| ?[–-] ?| to )S?\d{1,2}[A-Za-z]?\b(?![.,]\d|%)){0,9})"
)
_EXTERNAL_PREFIX = re.compile(
    r"(?i:\b(?:supp(?:l\w*)?\.?|supporting|extended data|online|appendix|additional file|their|SI|ESM)"
    r"(?: (?:materials?|information|data|methods|file|resource))?(?: \w?\d*)?)\W{0,3}$|\w$"
)
_EXTERNAL_SUFFIX = re.compile(
    r"\)? (?:in|of|from) (?:\[|\(?[Rr]ef|[A-Z]|the [Ss]upp|supp|\d)| ?[—–-] ?(?:figure|source)"
)


@dataclass(frozen=True)
class Label:
    """The label at the start of a line.

    Attributes:
        text: The label as printed, without letter spacing.
        key: The label as part of a figure id: "Figure 2" is "fig2".
        end: The index in the line at which the caption's text starts.
        is_punctuated: Whether punctuation, and not only a space, separates it from that text.
        is_required: Whether it names a figure of the main article, whose artwork must be in the PDF.
    """

    text: str
    key: str
    end: int
    is_table: bool
    is_punctuated: bool
    is_required: bool


def may_contain_caption(page_text: str) -> bool:
    """Return whether a line of `page_text` starts like a figure's caption."""
    return bool(_LINE_START.search(page_text))


def parse_label(line: str) -> Label | None:
    """Return the label that starts `line`, or None if there is none or it is a sentence's subject."""
    match = _LABEL.match(line)
    if not match or _PREDICATE.match(line, match.end()):
        return None
    number, remainder = re.sub("[ ()]", "", match["number"] or ""), line[match.end() :]
    if not number and (match["other"] or match["table"] == "Box" or line[0] == "f" or re.match(r"[^A-Z(]", remainder)):
        return None
    if match["other"] and not (remainder or match["separator"].strip() or re.match("(?i)s", match["other"])):
        return None  # "Image 1" or "Plate 2" alone is usually a figure's lettering
    word = "fig" if match["figure"] else match["table"] or match["other"] or "illustration"
    key = re.sub(r"[^\w.]", "", f"{match['prefix'] or ''}{word}{number}{match['supplement'] or ''}").lower()
    is_supplementary = match["prefix"] or match["supplement"] or re.match(r"[A-Z]+\W?\d", number)
    return Label(
        text=re.sub(r"\b([A-Z]) (?=[A-Z]\b)|(?<=\d) (?=\d)", r"\1", match["label"]),
        key=key,
        end=match.end(),
        is_table=bool(match["table"]),
        is_punctuated=bool(match["separator"].strip()),
        is_required=bool(number and not is_supplementary and word.lower() in ("fig", "scheme")),
    )


def find_citations(body: str) -> dict[str, list[str]]:
    """Return the sentences of `body` that cite each figure, by label key. Other works' figures are excluded."""
    sentences: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for match in _CITATION.finditer(body):
        is_external = _EXTERNAL_PREFIX.search(body, max(0, match.start() - 32), match.start())
        if (is_external and "S" not in match["numbers"]) or _EXTERNAL_SUFFIX.match(body, match.end()):
            continue
        offset = max(0, match.start() - MAX_SENTENCE_CHARACTERS)
        context = body[offset : match.end() + MAX_SENTENCE_CHARACTERS]
        sentence = next(context[start:end] for start, end in split_sentences(context) if end > match.start() - offset)
        numbers = re.findall(r"S?\d+", match["numbers"])
        if not re.match(r"\w+s", match[0], re.IGNORECASE):  # "Figure 2, 3 days later" cites one figure
            numbers = numbers[:1] + re.findall(r"\W(\d+)[A-Za-z]", match["numbers"])
        for first, last in re.findall(r"(\d+) ?(?:[–-]|to) ?(\d+)", match["numbers"]):
            if first in numbers and last in numbers:
                numbers += map(str, range(int(first), int(last))[:MAX_CITED_RANGE])
        for number in numbers:
            sentences[f"fig{number.lower()}"][sentence.strip()] = None
    return {key: list(unique_sentences) for key, unique_sentences in sentences.items()}
