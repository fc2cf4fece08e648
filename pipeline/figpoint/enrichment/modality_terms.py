"""The terms by which a caption names an imaging modality, and the vocabulary that suggests one."""

import re
from functools import lru_cache

from figpoint.results import Modality

# For each modality, regular expressions for its case-sensitive abbreviations and for its other terms. Each must match
# at the start of a word, and an abbreviation must also end one. An earlier match consumes its text, so "PET/CT" and
# "CT angiography" name one modality each.
_TERMS = {
    Modality.NUCLEAR: (
        r"(?:PET|SPECT)(?:\s?[-/–]?\s?(?:CT|MRI?))?|FDG|SUV(?:max)?|MIBG|MIBI|HIDA|DMSA|DOTATATE|PSMA",
        r"(?:positron|single.photon).emission(?:.computed)?.tomography(?:\W{1,3}computed tomography)?|scintigra|"
        r"scintiscan|bone scan|radionuclide|radiotracer|sestamibi|technetium|99m\W?tc|tc\W?99m|octreo(?:tide )?scan",
    ),
    Modality.CT: (
        r"(?:HR|MD|MS|CE|NC|CB|NE|DE|[µμ])?CTs?(?:.(?:pulmonary |coronary )?angiogra\w+)?|C?CTA|CTPA|CAT|TDM",
        r"comput\w+.(?:axial )?tomogra\w+(?: \(CT\))?(?:.(?:pulmonary |coronary )?angiogra\w+)?|(?:micro.?)?ct\b|"
        r"tomodensito|(?:lung|bone|mediastinal) window|hypodens|hyperdens|hounsfield",
    ),
    Modality.MRI: (
        r"[fc]?MR[IAV]?s?(?:.angiogra\w+)?|MRCP|CMR|IRM|Gd|FLAIR|DWI|STIR|ADC|SWI|SSFP|T[12]\W?WI?",
        r"magnetic.resonance(?: angiogra\w+| cholangio\w+)?|(?:t[12]\*?|diffusion).?weighted|mri\b|gadolinium|"
        r"(?:axial|sagittal|coronal) t[12]\b",
    ),
    Modality.OPHTHALMIC: (
        r"(?:SD-|AS-)?OCTA?|FFA|ICGA",
        r"optical.coherence|fundus (?:photo|image|auto|exam|fluor|angio)|fund[ou]scop|ophthalmoscop|slit.lamp|"
        r"(?:fluorescein|indocyanine green) angiogra|retinogra",
    ),
    Modality.ANGIOGRAPHY: (
        r"DSA|ERCP",
        r"(?:angio|arterio|aorto|veno|ventriculo|cholangio(?:pancreato)?)gra[mp]|fluoroscop|digital subtraction",
    ),
    Modality.XRAY: (
        r"CXR|OPG|KUB",
        r"x.?rays?\b|radiogra(?:ph(?:[sy]|ic|ie)?|m)\b|(?:pyelo|uro|urethro|nephrosto|hysterosalpingo)gra|"
        r"roentgeno|mammogra|orthopantomogra|plain film|barium|cephalogra|"
        r"(?:gi|gastrointestinal|contrast) (?:series|study|swallow|enema)",
    ),
    Modality.ULTRASOUND: (
        r"USG?|[EI]V?US|CEUS|TRUS|TVS|T[TEO]E",
        r"(?:endoscopic )?ultraso[un]|sonogra|echocardiogra|[eé]chogra|doppler|(?:hypo|hyper|an|iso)echo|[bm]-mode",
    ),
    Modality.ENDOSCOPY: (
        r"EGD",
        r"(?:endo|colono|gastro|broncho|laparo|laryngo|cysto|arthro|thoraco|hystero|sigmoido|entero|duodeno)scop"
        r"(?!ic retrograde)|esophagogastroduodenoscop",
    ),
    Modality.ELECTRON_MICROSCOPY: (
        r"S?TEM|(?:FE|FIB)-?SEM|SEM(?= (?:\d|image|micro|photo|of|view|analys))|(?<!± )EM",
        r"electron.?(?:photo)?(?:micro|tomogra)|ultrastructur|immunogold|cryo.?e[mt]\b",
    ),
    Modality.FLUORESCENCE: (
        r"DAPI|[eE]?[GYRC]FP|FISH|FITC|TIRF|STED",
        r"(?:immuno|epi)?fluorescen|confocal|two.photon|hoechst|phalloidin|alexa\b|mcherry|tdtomato",
    ),
    Modality.LIGHT_MICROSCOPY: (
        r"H\s?&\s?E|HE|IHC|PAS|DIC|DAB|LM(?= ×)",
        r"ha?ematoxylin|eosin\b|histo(?:patho)?log|immunohistochem|photomicrogra|light.micro|(?:bright|dark).?field|"
        r"phase.contrast|giemsa|trichrome|toluidine|gram.stain|smear|nissl|differential interference|whole.mount|"
        r"(?<!fluorescence )(?<!fluorescent )in.situ hybridi|x-?gal\b|lacz|india.ink|acid.fast|crystal violet",
    ),
    Modality.PHOTOGRAPH: (
        r"(?!)",
        r"(?<!scopic )(?<!fundus )photo(?:graph)?s?\b|"
        r"(?:gross|macroscopic|intra.?operative|clinical) (?:specimen|appearance|view|picture)|"
        r"derm(?:at)?oscop|agar\b|petri dish",
    ),
}
_PATTERN = re.compile(
    r"\b(?:"
    + "|".join(
        rf"(?P<{modality}>(?:{abbreviations})\b|(?i:{terms}))" for modality, (abbreviations, terms) in _TERMS.items()
    )
    + ")"
)
# Word prefixes that are typical of a modality's captions without naming it. A word may suggest several modalities.
_MICROSCOPY_PREFIXES = "microgra microscop magnification μm µm cell bacteri yeast spore larva "
_SUGGESTIVE_PREFIXES = {
    Modality.CT: "axial coronal sagittal enhanc attenuat reformat reconstruct multiplanar unenhanced tomogra",
    Modality.MRI: "axial coronal sagittal enhanc signal hyperintens hypointens sequence weighted cine",
    Modality.XRAY: "anteroposterior posteroanterior panoram panorex periapical cephalomet film lucen radiolucen",
    Modality.ANGIOGRAPHY: "catheter injection guidewire stent balloon emboliz embolis coil selective intensifier",
    Modality.ULTRASOUND: "echo parasternal suprasternal transthoracic transesoph transoesoph transvaginal transducer "
    "chamber gestation fetal fetus placenta velocity waveform",
    Modality.NUCLEAR: "uptake tracer hypermetabol avid",
    Modality.ENDOSCOPY: "mucosa polyp",
    Modality.LIGHT_MICROSCOPY: _MICROSCOPY_PREFIXES + "stain immunostain cytolog mount embryo express wild mutant",
    Modality.FLUORESCENCE: _MICROSCOPY_PREFIXES
    + "stain immunostain immunolabel merge colocali nuclei embryo express wild mutant",
    Modality.ELECTRON_MICROSCOPY: _MICROSCOPY_PREFIXES
    + "nm virion vesicle cilia microtubule mitochondri nanopartic grain",
    Modality.OPHTHALMIC: "retina macula fovea choroid cornea eye vitre intraocular",
    Modality.PHOTOGRAPH: "skin rash specimen colony colonies wound ulcer swelling discolo erythem face picture "
    "plate leaf leaves",
}
_WORD_PATTERN = re.compile(r"\w+")


@lru_cache(maxsize=4096)
def _find_word_modalities(word: str) -> frozenset[Modality]:
    return frozenset(
        modality for modality, prefixes in _SUGGESTIVE_PREFIXES.items() if word.startswith(tuple(prefixes.split()))
    )


def find_suggested_modalities(text: str | None) -> set[Modality]:
    """Return the modalities whose typical vocabulary `text` contains."""
    return set[Modality]().union(*map(_find_word_modalities, _WORD_PATTERN.findall((text or "").casefold())))


def find_modalities(text: str | None) -> list[Modality]:
    """Return the distinct modalities that `text` names, in the order of their first mention."""
    return list(dict.fromkeys(Modality(match.lastgroup or "") for match in _PATTERN.finditer(text or "")))
