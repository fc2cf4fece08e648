"""Search by text and by example through the API, the console's pages and the command."""

import io
import json

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from figpoint.enrichment.regions import encode_embeddings
from figpoint.results import Concept, Source
from figpoint_workers.http.api import search
from tests.support.console import MARKUP, connect_client, get_page
from tests.support.job_table import JobTable
from tests.support.search import build_figure, repeat_region, store_results
from tests.support.servers import PostgresServer

BOXES = {"stripes": (40, 40, 90, 90), "disc": (240, 40, 290, 90)}
KIDNEY = Concept(id="UBERON:0002113", label="kidney")


@pytest.fixture
def image_path(connections, job_table, tmp_path):
    """An image with stripes on the left and a disc on the right. Each is the region of a stored figure."""
    y, x = np.mgrid[:130, :330]
    grey = np.where(x < 165, x // 4 % 2, np.hypot(x - 265, y - 65) < 25).astype(np.uint8) * 200
    pixels, path = np.dstack([grey] * 3), tmp_path / "example.png"
    Image.fromarray(pixels).save(path)
    sha256 = connections.store.put(path.read_bytes())
    for name, box in BOXES.items():
        figure = build_figure(name, "renal mass", license="CC0" if name == "disc" else "CC BY")
        figure = replace(figure, regions=(replace(figure.regions[0], box=box, concepts=(KIDNEY,)),))
        fields = {"sha256": sha256, "width": 330, "height": 130, "article": "10.1/x", "source": Source(title=MARKUP)}
        store_results(job_table, replace(repeat_region(figure, encode_embeddings(pixels, [box])), **fields))
    return path


def list_ids(response):
    assert response.status_code == 200, response.text
    return [hit["id"] for hit in response.json()]


def test_a_reply_is_a_list_unless_facets_are_asked_for(client, run_command, image_path, tmp_path):
    response = client.get("/v1/search?q=kidney+mass&limit=1")
    assert (len(response.json()), response.headers["X-Total-Count"]) == (1, "2")
    reply = client.get("/v1/search?q=kidney+mass&facets=true").json()
    assert reply["facets"]["concept"] == [{"value": KIDNEY.id, "label": "kidney", "count": 2}]
    assert Image.open(io.BytesIO(client.get(reply["hits"][0]["context_crop"]).content)).size == (160, 120)
    assert json.loads(run_command("search", "kidney mass", "--json", "--facets").stdout) == reply
    assert json.loads(run_command("search", "", "--json", "--concept", KIDNEY.id).stdout)[0]["match"] == "all"
    text = run_command("search", "kidney mass", "--facets", "--limit", 1, "--crops", tmp_path, "--with-context").stdout
    assert "2 found; --limit" in text and "https://doi.org/10.1/x" in text and f"2  {KIDNEY.id}  kidney" in text
    assert [Image.open(path).size for path in sorted(tmp_path.glob("*-region0*"))] == [(160, 120), (50, 50)]


def test_the_api_searches_by_a_region_or_by_a_box_in_an_upload(client, image_path):
    image = image_path.read_bytes()
    assert list_ids(client.get("/v1/search?like=disc/0")) == ["stripes"]
    assert list_ids(client.post("/v1/search?box=242,40,292,92", content=image)) == ["disc", "stripes"]
    assert list_ids(client.post("/v1/search?box=40,40,90,90", content=image)) == ["stripes", "disc"]
    assert list_ids(client.post("/v1/search?license=CC0", content=image)) == ["disc"]
    embedding = client.get("/v1/figures?id=disc").json()["result"]["regions"][0]["embedding"]
    assert client.get("/v1/search", params={"embedding": embedding}).json()[0]["similarity"] == 1
    assert [entry["id"] for entry in client.get("/v1/reviews/queue?like=disc/0").json()["findings"]] == ["stripes"]
    client.delete("/v1/figures?id=stripes")
    assert list_ids(client.get("/v1/search?like=disc/0")) == []
    assert client.get("/v1/search?like=stripes/0").status_code == 404


def test_bad_requests_are_rejected_with_a_reason(client, image_path, monkeypatch):
    for query, expected in {
        "q=mass&modalty=ct": "modalty",
        "concept=kidney": "not a known concept",
        "embedding=AAAA": "64 signed bytes",
        "embedding=é": "ASCII",
        f"like=disc/0&embedding={'B' * 86}==": "not both",
    }.items():
        response = client.get(f"/v1/search?{query}")
        assert response.status_code == 422 and expected in response.text
    assert "modalty" in get_page(client, "/gallery", 422, modalty="ct").text_content()
    image = image_path.read_bytes()
    for query, body in [("box=400,0,500,9", image), ("box=9,9,1,1", image), ("like=x", image), ("", b"text")]:
        assert client.post(f"/v1/search?{query}", content=body).status_code == 422
    assert client.post("/v1/search", files={"image": image}).status_code == 415
    assert client.post("/gallery/image", files={"image": b"text"}).status_code == 422
    assert client.post("/gallery/image", files={"image": image}, data={"box": "1,2"}).status_code == 422
    monkeypatch.setattr(search, "MAX_EXAMPLE_BYTES", 10)
    assert client.post("/v1/search", content=image).status_code == 413
    assert client.post("/gallery/image", files={"image": image}).status_code == 413


def test_the_command_searches_by_example(run_command, image_path):
    def list_command_ids(*arguments):
        return [hit["id"] for hit in json.loads(run_command("search", *arguments, "--json").stdout)]

    assert list_command_ids("--like", "disc/0") == ["stripes"]
    assert list_command_ids("--image", image_path, "--box", "240,40,290,90") == ["disc", "stripes"]
    assert (
        list_command_ids("--like", "disc/0", "--license", "CC0") == list_command_ids("cyst", "--like", "disc/0") == []
    )
    assert "No region has the id" in run_command("search", "--like", "x", status=1).stderr
    for arguments in (
        [],
        ["--like", "x", "--image", image_path],
        ["--like", "x", "--modalty=ct"],
        ["--image", image_path, "--box", "1,2"],
        ["--image", __file__],
        ["mass", "--box", "1,2,3,4"],
        ["mass", "--concept", "kidney"],
    ):
        assert run_command("search", *arguments, status=2).stderr


def test_the_gallery_links_facets_articles_and_similar_regions(client, image_path):
    def follow_link(page, text):
        return get_page(client, page.xpath("//a[starts-with(., $text)]/@href", text=text)[0])

    def list_figure_urls(page):
        return page.xpath("//a[@class='tile']/@href")

    page = get_page(client, "/gallery", q="kidney mass")
    assert MARKUP in page.text_content() and not page.xpath("//body//script | //*[@onerror]")
    assert page.xpath("//a[.='Article']/@href") == ["https://doi.org/10.1/x"] * 2
    assert list_figure_urls(follow_link(follow_link(page, "kidney"), "CC0")) == ["/figure?id=disc&arrow=0"]
    assert list_figure_urls(follow_link(page, "Similar regions")) == ["/figure?id=disc&arrow=0"]
    figure_page = get_page(client, "/figure", id="disc")
    assert list_figure_urls(follow_link(figure_page, "Similar regions")) == ["/figure?id=stripes&arrow=0"]
    action = follow_link(page, "Search by image").xpath("//form[@enctype]/@action")[0]
    response = client.post(action, files={"image": image_path.read_bytes()}, data={"box": "240,40,290,90"})
    page = get_page(client, response.headers["location"])
    assert list_figure_urls(page)[0] == "/figure?id=disc&arrow=0" and "similarity 1.00" in page.text_content()


def test_a_postgresql_without_pgvector_says_what_is_missing(tmp_path, redis_url):
    with PostgresServer() as server:
        client = connect_client(tmp_path, redis_url, database_url=server.new_database())
        connections = client.app.state.connections
        with connections.database.read() as connection:
            connection.exec_driver_sql("DROP EXTENSION IF EXISTS vector CASCADE")  # the server on PATH may have it
        store_results(JobTable(connections.database), repeat_region(build_figure("f"), [b"\1" * 64]))
        assert list_ids(client.get("/v1/search?q=nodule")) == ["f"]
        response = client.get("/v1/search?like=f/0")
        assert response.status_code == 501 and "pgvector" in response.text
        connections.database.close()
