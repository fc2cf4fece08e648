import pytest
from hypothesis import given
from hypothesis import strategies as st

from figpoint import licenses
from figpoint.results import Result, Source

BOILERPLATE = (
    "This article is licensed under a Creative Commons Attribution 4.0 International License. Third party images are "
    "included in the licence, unless indicated otherwise in a credit line. If material is not included in the "
    "article's Creative Commons licence, you will need to obtain permission from its owner. A waiver "
    "(http://creativecommons.org/publicdomain/zero/1.0/) applies to the data."
)


@pytest.mark.parametrize(
    ("text", "expected_id", "expected_key"),
    [
        ("http://creativecommons.org/licenses/by/4.0/", "CC-BY-4.0", "CC BY"),
        ("https://creativecommons.org/licenses/by/4.0/deed.en", "CC-BY-4.0", "CC BY"),
        ("https://creativecommons.org/licenses/by/3.0/igo/", "CC-BY-3.0-IGO", "CC BY"),
        ("https://creativecommons.org/licenses/by-nd-nc/1.0/", "CC-BY-NC-ND-1.0", "CC BY-NC-ND"),
        ("cc-by", "CC-BY", "CC BY"),
        ("CC BY 3.0", "CC-BY-3.0", "CC BY"),
        ("CC-BY-NC-SA-4.0", "CC-BY-NC-SA-4.0", "CC BY-NC-SA"),
        ("cc_by_nc", "CC-BY-NC", "CC BY-NC"),
        ("ccbyncndlicense", "CC-BY-NC-ND", "CC BY-NC-ND"),
        ("the Creative Commons Attribution-NonCommercial-ShareAlike License", "CC-BY-NC-SA", "CC BY-NC-SA"),
        ("a Creative Commons License (Attribution-NoDerivs 4.0 International)", "CC-BY-ND-4.0", "CC BY-ND"),
        ("Creative Commons Attribution License, which permits non-commercial use", "CC-BY-NC", "CC BY-NC"),
        ("Frontiers Media SA, Durham, NC. Creative Commons Attribution License (CC BY).", "CC-BY", "CC BY"),
        ("Creative Commons Attribution, for commercial and non-commercial use", "CC-BY", "CC BY"),
        ("Creative Commons Attribution, for non-commercial or commercial use", "CC-BY", "CC BY"),
        ("CC BY-NC (https://creativecommons.org/licenses/by/4.0/)", "CC-BY-4.0", "CC BY"),
        ("CC BY-NC. It may not be reused commercially without permission.", "CC-BY-NC", "CC BY-NC"),
        ("CC BY 4.0 and CC BY-NC 3.0", "CC-BY-NC-3.0", "CC BY-NC"),
        (BOILERPLATE, "CC-BY-4.0", "CC BY"),
        ("https://creativecommons.org/publicdomain/zero/1.0/", "CC0-1.0", "CC0"),
        ("https://creativecommons.org/publicdomain/mark/1.0/", "CC-PDM-1.0", "CC PDM"),
        ("apache 2.0", "Apache-2.0", "APACHE-2.0"),
        ("tdm", None, "TDM"),
        ("Publisher's own", None, ""),
        ("This figure is not covered by the CC BY 4.0 licence.", None, ""),
        ("The CC BY 4.0 licence of the article does not apply to this figure.", None, ""),
        ("Excluded from https://creativecommons.org/licenses/by/4.0/.", None, ""),
        (None, None, ""),
    ],
)
def test_license_text_gives_id_and_filter_key(text, expected_id, expected_key):
    assert licenses.identify_license(text) == expected_id
    assert licenses.get_license_key(Result(id="a", license=text)) == expected_key


@pytest.mark.parametrize(
    "notice",
    [
        "Reproduced with permission from Li et al. (2001).",
        "Reprinted by kind permission of the publisher.",
        "From Radiology, vol. 3, no. 2, with permission.",
        "Reproduced with the copyright owner's permission.",
        "Reprinted with permission from Elsevier©.",
        "© 2015 The Authors, reproduced with permission.",
        "It may not be reproduced without written permission.",
        "All rights reserved.",
        "© 2015 A Publisher Ltd.",
        "Image courtesy of Dr. A. Name.",
        "Adapted from [12].",
        "Panel B is not covered by the CC BY licence.",
    ],
)
def test_rights_notice_in_caption_or_credit_removes_license_id(notice):
    caption = f"A cyst (arrow). {notice} Scale bar, 5 mm."
    assert licenses.find_rights_notice(caption) == notice
    assert licenses.identify_license("CC BY", caption) is None
    assert licenses.get_license_key(Result(id="a", license="CC BY", source=Source(credit=notice))) == ""


@pytest.mark.parametrize(
    ("caption", "expected_id"),
    [
        ("Published with the patient's written permission.", "CC0-1.0"),
        ("Shown with permission from the parents.", "CC0-1.0"),
        ("Compression of the CC by a tumour, stained by a protocol adapted from Li.", "CC0-1.0"),
        ("© 2020 The Authors.", "CC0-1.0"),
        ("Drawn in Inkscape©; no further permission is required.", "CC0-1.0"),
        ("A dog, shown with its owner's permission.", "CC0-1.0"),
        ("Reproduced from Li et al. under CC BY-NC 4.0.", "CC-BY-NC-4.0"),
    ],
)
def test_caption_without_reservation_keeps_most_restrictive_license(caption, expected_id):
    assert licenses.identify_license("CC0", caption) == expected_id


@pytest.mark.parametrize("name", ["commercial", "", "open", "LicenseRef-x"])
def test_unknown_filter_value_is_rejected(name):
    with pytest.raises(ValueError, match="not a known licence"):
        licenses.check_license_name(name)


@given(
    st.lists(st.sampled_from(["CC0", "CC BY 4.0", "CC BY-SA", "CC BY-NC 3.0", "CC BY-ND", "CC BY-NC-ND"]), min_size=1)
)
def test_combined_licenses_allow_commercial_use_only_if_each_does(names):
    combined_id = licenses.identify_license("; ".join(names))
    assert licenses.allows_commercial_use(combined_id) == all("NC" not in name for name in names)
    assert licenses.identify_license(combined_id) == combined_id
