from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from sqlalchemy import update

from figpoint.filters import Filter
from figpoint.results import Concept, Failure, Marker, Panel, Source
from figpoint_db import tables
from figpoint_db.search import entries, index, matching, regions
from figpoint_db.search.facets import FacetValue
from tests.support.job_table import build_result, build_submission
from tests.support.search import build_figure, repeat_region, run_search, search_hits, search_ids, store_results


def test_closer_phrases_come_first_and_then_higher_scores(job_table):
    store_results(
        job_table,
        build_figure("caption", "rib", caption="A rib (arrow) beside a pulmonary nodule.", score=1.0),
        build_figure("context", "nodule", caption="Pulmonary window: a nodule (arrow).", score=1.0),
        build_figure("longer", "calcified pulmonary nodules", score=1.0),
        build_figure("low score", "pulmonary nodule", score=0.5),
        build_figure("high score", "Pulmonary nodules", score=0.9),
        build_figure("other", "thyroid nodule"),
    )
    assert [(hit.id, hit.match) for hit in search_hits(job_table, "pulmonary nodule")] == [
        ("high score", "exact"),
        ("low score", "exact"),
        ("longer", "phrase"),
        ("context", "context"),
        ("caption", "caption"),
    ]
    assert [(hit.id, hit.match) for hit in search_hits(job_table, "thyroid cancer")] == [("other", "partial")]
    assert search_ids(job_table, "kidney") == search_ids(job_table, "?! the") == []
    assert len(search_ids(job_table, " ")) == 6


def test_synonyms_abbreviations_and_narrower_concepts_match(job_table):
    store_results(
        job_table,
        build_figure("renal", "renal mass"),
        build_figure("rcc", "renal cell carcinoma"),
        build_figure("spelt", "hepatocellular carcinoma"),
        build_figure("abbreviated", "HCC", score=0.9),
        build_figure("liver", "large liver tumor", score=0.9),
        build_figure("defined", "XQL", caption="A xanthic quadrate lesion (XQL) is shown. XQL (arrow)."),
        build_figure("lung", "lung carcinoma"),
    )
    for text, expected in {
        "kidney mass": [("renal", "exact"), ("rcc", "phrase")],
        "RCC": [("rcc", "exact")],
        "hcc": [("spelt", "exact"), ("abbreviated", "exact")],
        "liver tumour": [("liver", "phrase"), ("spelt", "phrase"), ("abbreviated", "phrase")],
        "xanthic quadrate lesion": [("defined", "exact")],
        "XQL": [("defined", "exact")],
    }.items():
        assert [(hit.id, hit.match) for hit in search_hits(job_table, text)] == expected, text
    assert sorted(search_ids(job_table, concepts=["UBERON:0002107"])) == ["abbreviated", "liver", "spelt"]
    assert search_ids(job_table, concepts=["UBERON:0002113", "MONDO:0004993"]) == ["rcc"]


def test_a_rare_word_outweighs_a_common_one(job_table):
    caption = "A small hamartoma."
    store_results(
        job_table,
        *(build_figure(f"other{number}", "small bowel") for number in range(8)),
        build_figure("common", "small", caption=caption, score=1.0),
        build_figure("rare", "hamartoma", caption=caption, score=0.9),
    )
    assert search_ids(job_table, "small hamartoma") == ["rare", "common"]
    assert search_ids(job_table, "small hamartoma unheard")[0] == "rare"


def test_the_region_and_phrase_scores_count(job_table):
    store_results(
        job_table,
        build_figure("poor region", score=1.0, region_score=0.4, phrase_score=0.9),
        build_figure("poor phrase", score=1.0, region_score=0.9, phrase_score=0.3),
        build_figure("good", score=0.9, region_score=0.9, phrase_score=0.9),
    )
    assert search_ids(job_table, "nodule") == search_ids(job_table) == ["good", "poor region", "poor phrase"]


def test_a_negated_finding_is_no_hit(job_table):
    store_results(
        job_table,
        build_figure("present", "pleural effusion"),
        build_figure("in phrase", "no pleural effusion", caption="Effusion resolved: no pleural effusion (arrow)."),
        build_figure("by caption", "effusion", caption="There is no effusion (arrow).", phrase_span=(12, 20)),
        build_figure("in caption", "nodule", caption="A nodule (arrow) without pleural effusion."),
    )
    assert search_ids(job_table, "effusion") == search_ids(job_table, "pleural effusion") == ["present"]
    assert search_ids(job_table, "nodule") == ["in caption"]
    assert search_ids(job_table, "no pleural effusion") == ["in phrase"]


def test_a_letter_that_names_a_type_is_kept(job_table):
    store_results(
        job_table,
        build_figure("a", "hepatitis A", caption="(B) Hepatitis A."),
        build_figure("b", "hepatitis B", caption="(A) A case of hepatitis B in a child."),
    )
    assert search_ids(job_table, "Hepatitis A") == search_ids(job_table, "hepatitis a") == ["a"]
    assert search_ids(job_table, "hepatitis B") == ["b"]
    assert search_ids(job_table, "a hepatitis") == ["a", "b"]


def test_one_figure_does_not_fill_a_page(job_table):
    others = [build_figure(f"other{number}", "small nodule", score=0.6) for number in range(8)]
    store_results(job_table, repeat_region(build_figure("crowded"), [None] * 30), *others)
    ids = search_ids(job_table, "nodule", limit=100)
    assert ids[0] == "crowded" and ids[:10].count("crowded") <= 4 and ids.count("crowded") == 30


def test_regions_with_many_pointers_are_all_counted(job_table, monkeypatch):
    monkeypatch.setattr(matching, "SORTED_ROW_COUNT", 2)
    figures = [build_figure(name) for name in "abc"]
    store_results(job_table, *(replace(figure, arrows=figure.arrows * 5) for figure in figures))
    assert run_search(job_table, "nodule").total == run_search(job_table).total == 3


def test_a_reply_has_a_capped_total_and_facets_and_a_hit_its_article(job_table, monkeypatch):
    figure = build_figure("a", "liver", license="CC BY 4.0")
    figure = replace(
        figure,
        article="doi:10.1/A<b>",
        source=Source(title="A title"),
        panels=(replace(figure.panels[0], modality="ct"),),
        regions=(replace(figure.regions[0], concepts=(Concept(id="UBERON:0002107", label="liver"),)),),
    )
    store_results(job_table, figure, replace(figure, id="b"), build_figure("c", "liver", license="CC0"))
    reply = run_search(job_table, "liver", limit=1)
    assert (len(reply.hits), reply.total, reply.cap) == (1, 3, regions.MAX_HITS)
    assert reply.facets.modality == [FacetValue("ct", "ct", 2)]
    assert reply.facets.concept == [FacetValue("UBERON:0002107", "liver", 2)]
    assert [(item.value, item.count) for item in reply.facets.license] == [("CC BY", 2), ("CC0", 1)]
    (hit,) = reply.hits
    assert (hit.title, hit.article_url, hit.context_box) == ("A title", "https://doi.org/10.1/a%3Cb%3E", (0, 0, 64, 48))
    monkeypatch.setattr(regions, "MAX_HITS", 2)
    reply = run_search(job_table, "liver")
    assert (reply.total, reply.cap, sum(item.count for item in reply.facets.license)) == (2, 2, 2)


def test_filters_keep_what_an_export_keeps(job_table):
    figures = [
        build_figure("a", score=0.7, license="https://creativecommons.org/licenses/by/4.0/"),
        build_figure("b", score=0.699, kind="arrowhead", license="CC BY-NC 4.0"),
        build_figure("c", score=0.95, colour="red", license="TDM"),
        build_figure("d", score=0.2, kind="curved", colour="black"),
    ]
    store_results(job_table, *figures)
    for expected, filters in [
        ("ac", {"min_score": 0.7}),
        ("bd", {"kinds": ["arrowhead", "curved"]}),
        ("c", {"colours": ["red"]}),
        ("a", {"licenses": ["cc-by"]}),
        ("bc", {"licenses": ["CC BY-NC", "tdm"]}),
        ("", {"colours": ["red"], "kinds": ["curved"]}),
    ]:
        exported = [result.id for result in Filter(**filters).apply(figures)]
        assert (
            sorted(search_ids(job_table, "nodule", **filters))
            == sorted(search_ids(job_table, "", **filters))
            == exported
            == list(expected)
        )


def test_a_region_is_one_hit_and_is_found_by_its_own_panel_and_the_text_before_the_panels(job_table):
    base = build_result(
        "f", caption="Sarcoidosis  in a child.\n(A) Chest CT. (B) Brain MRI.", article="PMC1", license="CC0"
    )
    arrow, region = base.arrows[0], base.regions[0]
    panels = tuple(Panel(box=(0, 0, 9, 9), label=text[1], caption=text) for text in ("(A) Chest CT.", "(B) Brain MRI."))
    arrows = (arrow, replace(arrow, score=1.0), replace(arrow, panel=1, region=1), replace(arrow, region=None))
    store_results(
        job_table, replace(base, panels=panels, arrows=arrows, regions=(region, replace(region, box=(1, 2, 3, 4))))
    )
    assert [(hit.region, hit.arrow) for hit in search_hits(job_table, "sarcoidosis nodule")] == [(0, 1), (1, 2)]
    (hit,) = search_hits(job_table, "brain")
    assert (hit.box, hit.label, hit.phrase, hit.article, hit.license) == ((1, 2, 3, 4), "B", "nodule", "PMC1", "CC0")


def test_the_index_follows_revisions_and_hiding(job_table):
    store_results(job_table, build_figure("revised"), build_figure("broken"), build_figure("retracted"))
    store_results(job_table, build_figure("revised", "cyst", score=0.5), revision="second")
    job_table.ingest(
        build_submission("broken", sha256=None, error=Failure(stage="fetch", reason="gone", message="Gone."))
    )
    with job_table.database.write() as transaction:
        transaction.execute(update(tables.figures).where(tables.figures.c.id == "retracted").values(hidden=True))
        assert transaction.connection.exec_driver_sql("SELECT count(*) FROM search_index").scalar() == 3
    assert [(hit.id, hit.stale) for hit in search_hits(job_table, "nodule")] == [("broken", True)]
    assert search_ids(job_table, "cysts") == ["revised"]
    assert {hit.id for hit in search_hits(job_table, "nodule", include_hidden=True) if hit.hidden} == {"retracted"}


def test_pages_are_consecutive(job_table, monkeypatch):
    monkeypatch.setattr(regions, "MAX_HITS", 10)
    store_results(
        job_table,
        *(build_figure(f"f{n:02}", "nodule" if n < 5 else "big nodule", score=1 - n / 100) for n in range(12)),
    )
    pages = [search_ids(job_table, "nodule", limit=4, offset=offset) for offset in (0, 4, 8, 12)]
    assert [name for page in pages for name in page] == [f"f{n:02}" for n in range(10)]


def test_a_rare_word_is_found_behind_many_regions_with_higher_scores(job_table):
    store_results(job_table, build_figure("rare", "hamartoma", score=0.1))
    common_figure = build_figure("common", score=1.0)
    (entry,) = entries.build_entries(2, common_figure)
    with job_table.database.write() as transaction:
        copies = [entry._replace(key=entry.key + step, terms="pother") for step in range(matching.HEAD_ROW_COUNT + 1)]
        index.add_entries(transaction.connection, copies)
    assert search_ids(job_table, "hamartomas") == ["rare"]


def test_any_text_is_a_valid_query(job_table):
    store_results(job_table, build_figure("f", "nodule", caption='It\'s "quoted" \\ \0 & | ! (here)'))

    @settings(suppress_health_check=[HealthCheck.too_slow])
    @given(st.text() | st.text("\"'*:^()&|!<>-+\\%_{}, \0aNEAROT"))
    @example("x" * 100_000)
    @example("\udcff NOT NEAR( terms: ")
    def check_query(text):
        assert search_ids(job_table, text) in ([], ["f"])
        assert search_ids(job_table, f"nodule {text}") == ["f"]

    check_query()
    assert search_ids(job_table, " ".join(f"word{number}" for number in range(5000))) == []


def test_markers_are_hits_and_the_score_and_modality_filters_match_the_export(job_table):
    def build_marked_figure(name, modality, region_score, phrase_score):
        result = build_figure(name, "cyst")
        marker = Marker(panel=0, kind="asterisk", box=(1, 1, 5, 5), colour="red", score=0.8, phrase="abscess", region=1)
        return replace(
            result,
            panels=(replace(result.panels[0], modality=modality),),
            markers=(replace(marker, phrase_score=phrase_score),),
            regions=(replace(result.regions[0], score=0.1), replace(result.regions[0], id=name, score=region_score)),
        )

    figures = [
        build_marked_figure("a", "ct", 0.756, 0.9),
        build_marked_figure("b", "light_microscopy", 0.755, None),
        build_marked_figure("c", None, 1.0, 0.2),
    ]
    store_results(job_table, *figures)
    for expected, filters in [
        ("ac", {"min_region_score": 0.756}),
        ("ac", {"min_phrase_score": 0.001}),
        ("a", {"min_phrase_score": 0.5, "min_region_score": 0.5}),
        ("b", {"modalities": ["light_microscopy", "mri"]}),
        ("abc", {"kinds": ["asterisk"]}),
    ]:
        exported_ids = [result.id for result in Filter(**filters).apply(figures)]
        assert sorted(search_ids(job_table, "abscess", **filters)) == exported_ids == list(expected)
    (hit,) = search_hits(job_table, "abscess", modalities=["ct"])
    assert (hit.kind, hit.arrow, hit.marker, hit.region_id, hit.modality) == ("asterisk", None, 0, "a", "ct")
    assert (hit.score, hit.region_score, hit.phrase_score) == (0.8, 0.756, 0.9)
    assert [(row.kind, row.phrase) for row in job_table.list_rows(tables.markers)] == [("asterisk", "abscess")] * 3
    store_results(job_table, *(build_figure(name) for name in "abc"), revision="second")
    assert (
        job_table.read(lambda connection: connection.exec_driver_sql("SELECT count(*) FROM search_index").scalar()) == 3
    )
