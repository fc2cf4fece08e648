"""One running service with the examples in it, used from Chromium and from the command line."""

import base64
import json
import re

import pyarrow.parquet
import pytest
from PIL import Image
from playwright.sync_api import expect
from pycocotools.coco import COCO

from figpoint import exports
from tests.support.browser import TIMEOUT_MS, launch_browser
from tests.support.console import MARKUP
from tests.support.service import EXAMPLES, Service, build_event

TOKEN = "a token for the tests"
NAMES = ("fundus", "cell", "compound")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("console"), admin_token=TOKEN) as service:
        service.start_up(EXAMPLES / "manifest.jsonl")
        assert [service.wait_for_figure(name)["status"] for name in NAMES] == ["done"] * 3
        yield service


@pytest.fixture
def connections(service):
    return service.connections


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture(scope="module")
def signed_in(browser, service):
    page = browser.new_page(base_url=service.url)
    page.set_default_timeout(TIMEOUT_MS)
    page.goto("/gallery?q=cell")
    page.get_by_label("Admin token").fill(TOKEN)
    page.get_by_label("Your name").fill("night shift")
    page.keyboard.press("Enter")
    expect(page.get_by_role("searchbox")).to_have_value("cell")
    return page


@pytest.fixture
def page(signed_in, service):
    """A signed-in page that must raise no error, break no content policy and load nothing from elsewhere."""
    problems = []
    signed_in.set_viewport_size({"width": 1280, "height": 900})
    listeners = {
        "pageerror": lambda error: problems.append(error),
        "console": lambda message: "Content Security Policy" in message.text and problems.append(message.text),
        "request": lambda request: request.url.startswith(service.url) or problems.append(request.url),
    }
    for name, listener in listeners.items():
        signed_in.on(name, listener)
    yield signed_in
    for name, listener in listeners.items():
        signed_in.remove_listener(name, listener)
    assert problems == []


def test_search_lists_regions_and_writes_their_crops(run_command, service, tmp_path):
    hits = json.loads(run_command("search", "optic", "discs", "--json", "--crops", tmp_path).stdout)
    assert [(hit["id"], hit["match"], hit["license"]) for hit in hits] == [
        ("fundus", "exact", "CC0"),
        ("fundus", "caption", "CC0"),
    ]
    left, top, right, bottom = hits[0]["box"]
    assert hits[0]["box"] in [region["box"] for region in service.get_results()["fundus"]["regions"]]
    assert Image.open(hits[0]["crop"]).size == (right - left, bottom - top)
    assert "fundus" in run_command("search", '-fovea* "(').stdout
    assert "--color" in run_command("search", "cell", "--color", "red", status=2).stderr
    assert "1 found" in run_command("search", "cell", "--kind", "arrowhead").stdout
    assert json.loads(run_command("search", "cell", "--license", "CC BY", "--json").stdout) == []


def test_every_format_takes_the_filters(run_command, tmp_path):
    for name in ("jsonl", "coco", "parquet", "crops"):
        run_command("export", "--format", name, "--out", tmp_path / name, "--colour", "yellow", "--license", "CC0")
    assert json.loads((tmp_path / "jsonl").read_text())["id"] == "cell"
    assert [image["figure_id"] for image in COCO(tmp_path / "coco").imgs.values()] == ["cell"]
    assert pyarrow.parquet.read_table(tmp_path / "parquet")["id"].to_pylist() == ["cell"]
    _, region = map(json.loads, (tmp_path / "crops" / "metadata.jsonl").read_text().splitlines())
    assert "cell" in region["text"] and (tmp_path / "crops" / region["file_name"]).exists()
    assert "directory" in run_command("export", "--format", "crops", "--out", "-", status=2).stderr
    assert "cannot be written" in run_command("export", "--out", tmp_path, status=2).stderr


def test_unfiltered_parquet_is_what_the_library_writes_from_the_jsonl(run_command, tmp_path):
    for name in ("jsonl", "parquet"):
        run_command("export", "--format", name, "--out", tmp_path / name)
    exports.export(exports.read_results(tmp_path / "jsonl"), "parquet", tmp_path / "expected")
    table = pyarrow.parquet.read_table(tmp_path / "parquet")
    assert len(table) >= len(NAMES) and table.equals(pyarrow.parquet.read_table(tmp_path / "expected"))


def get_view_box(page):
    return [float(value) for value in page.locator("#canvas").get_attribute("viewBox").split()]


def locate_point(page, x, y):
    """Return the screen position of a point of the figure."""
    script = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
    point = page.locator("#canvas").evaluate(script, [x, y])
    return point["x"], point["y"]


def drag_through(page, *points):
    """Drag the mouse through points of the figure."""
    first, *rest = [locate_point(page, *point) for point in points]
    page.mouse.move(*first)
    page.mouse.down()
    for position in rest:
        page.mouse.move(*position, steps=2)
    page.mouse.up()


def test_the_viewer_zooms_and_pans_by_wheel_keys_and_touch(page):
    page.goto("/figure?id=fundus")
    fitted_width, anchor = get_view_box(page)[2], locate_point(page, 300, 280)
    page.mouse.move(*anchor)
    page.mouse.wheel(0, -600)
    expect(page.locator("#detail")).to_have_attribute("href", re.compile(r"\.png\?box="))
    left, top, width, _ = get_view_box(page)
    assert width == pytest.approx(fitted_width / 4, rel=0.01)
    assert locate_point(page, 300, 280) == pytest.approx(anchor, abs=4)
    drag_through(page, (300, 280), (300, 270))
    page.keyboard.press("ArrowRight")
    assert get_view_box(page)[0] > left and get_view_box(page)[1] == pytest.approx(top + 10, abs=1)
    page.keyboard.press("0")
    assert get_view_box(page)[2] == pytest.approx(fitted_width)

    session, (x, y) = page.context.new_cdp_session(page), anchor
    for event_type, offset in (("touchStart", 40), ("touchMove", 80), ("touchMove", 120)):
        touches = [{"x": x - offset, "y": y}, {"x": x + offset, "y": y}]
        session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touches})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert get_view_box(page)[2] == pytest.approx(fitted_width / 3, rel=0.02)


def test_a_clicked_phrase_stays_selected_and_zooms_to_its_region(page, service):
    page.goto("/figure?id=fundus")
    page.locator("mark", has_text="fovea").click()
    page.get_by_role("heading", level=1).hover()
    expect(page.locator("mark.selected")).to_have_text("fovea")
    (box,) = [region["box"] for region in service.get_results()["fundus"]["regions"] if region["phrase"] == "fovea"]
    left, top, width, height = get_view_box(page)
    assert left < box[0] < box[2] < left + width and top < box[1] < box[3] < top + height < top + 5 * (box[3] - box[1])
    page.get_by_label("Regions", exact=True).uncheck()
    expect(page.locator("#canvas .region").first).to_be_hidden()


def test_a_hit_is_opened_by_keyboard_alone(page):
    page.goto("/")
    page.keyboard.type("/foveas\n")
    page.wait_for_url("**/gallery?q=foveas")
    while not page.evaluate("document.activeElement.matches('.tile')"):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("mark.selected")).to_have_text("fovea")
    page.keyboard.press("j")
    expect(page.locator("mark.selected")).to_have_text("optic disc")


def test_a_finding_is_corrected_added_and_undone(page, service):
    caption = "𝛂 Methods.\r\n" * 250 + "The arrow marks a single cell floating in saline."
    service.send_events(build_event("to review", (EXAMPLES / "cell.jpg").read_bytes(), caption=caption))
    model_result = service.wait_for_figure("to review")["result"]
    page.goto("/figure?id=to review&arrow=0")
    expect(page.locator("mark.selected")).to_be_in_viewport()

    def wait_for_review(count):
        expect(page.locator("#reviews li")).to_have_count(count)
        expect(page.locator("#review")).to_have_attribute("aria-busy", "false")
        return service.get_figure("to review")["result"]

    page.locator("#caption").evaluate(
        "({lastChild: text}) => getSelection().setBaseAndExtent(text, text.length - 6, text, text.length - 3)"
    )
    page.get_by_role("button", name="Use selected words").click()
    assert wait_for_review(1)["arrows"][0]["phrase"] == "saline"

    x, y = model_result["regions"][0]["centroid"]
    page.keyboard.press("o")
    drag_through(page, (x - 20, y - 20), (x + 20, y - 20), (x + 20, y + 20), (x - 20, y + 20))
    assert wait_for_review(2)["regions"][0]["box"] == pytest.approx([x - 20, y - 20, x + 20, y + 20], abs=2)
    page.keyboard.press("d")
    drag_through(page, (x, y), (x + 10, y))
    assert wait_for_review(3)["regions"][0]["box"] == pytest.approx([x - 10, y - 20, x + 30, y + 20], abs=2)
    page.keyboard.type("0n")
    drag_through(page, (40, 40), (80, 80))
    assert wait_for_review(4)["arrows"][1]["tip"] == pytest.approx([80, 80], abs=2)
    page.get_by_label("Modality of panel").select_option("ophthalmic")
    assert wait_for_review(5)["panels"][0]["modality"] == "ophthalmic"

    with service.create_client() as client:
        client.review_finding("to review", client.get_reviews("to review")["findings"][-1], "accept")
    page.get_by_role("button", name="Reject").click()
    assert len(wait_for_review(6)["arrows"]) == 2
    expect(page.locator("#review-message")).to_contain_text("Not saved. Another review")

    page.locator("#panels").get_by_role("button", name="Undo").click()
    wait_for_review(7)
    for count in range(8, 13):
        if count == 10:
            page.keyboard.press("j")
        page.keyboard.press("u")
        result = wait_for_review(count)
    assert result == model_result


def test_a_box_that_is_dragged_on_an_image_finds_its_region(page, service):
    path = EXAMPLES / "cell.jpg"
    with service.create_client() as client:
        hit = next(hit for hit in client.search_regions("cell")["hits"] if hit["id"] == "cell")
        assert client.search_by_image(path, hit["box"])["hits"][0]["region_id"] == hit["region_id"]
    page.goto("/gallery/image")
    page.locator("[name=image]").set_input_files(path)
    bounds = page.locator("canvas[data-selectable]").bounding_box()
    scale = bounds["width"] / hit["width"]
    for x, y, press in ((*hit["box"][:2], page.mouse.down), (*hit["box"][2:], page.mouse.up)):
        page.mouse.move(bounds["x"] + scale * x, bounds["y"] + scale * y)
        press()
    assert list(map(int, page.locator("[name=box]").input_value().split(","))) == pytest.approx(hit["box"], abs=2)
    page.get_by_role("button", name="Find similar regions").click()
    expect(page.locator(".tile strong").first).to_have_text(hit["phrase"])


def test_the_queue_steps_through_a_search_by_keyboard(page, service):
    with service.create_client() as client:
        first, second = client.list_review_queue(q="fundus photograph")
        added_finding = client.add_arrow("compound", tail=(20, 20), tip=(60, 60), phrase="stroma")
        assert added_finding["region"]["phrase"] == "stroma"
        client.review_finding("compound", added_finding, "undo")
    page.goto("/gallery?q=fundus photograph")
    page.get_by_role("link", name="Review these").click()
    for entry, key in ((first, "j"), (second, "k"), (first, "a"), (second, "a")):
        expect(page.locator(f"#finding-{entry['finding']['id']}.selected")).to_be_visible()
        page.wait_for_load_state()
        page.keyboard.press(key)
    expect(page.get_by_role("heading", level=1)).to_have_text("Nothing to review")
    assert [arrow["reviewed"] for arrow in service.get_results()["fundus"]["arrows"]] == [True, True]


def test_the_overview_follows_a_pause_and_a_failure_is_replayed(page, service):
    page.goto("/")
    page.get_by_role("button", name="Pause").dblclick()
    expect(page.locator("#health")).to_have_text("Paused")
    page.get_by_role("button", name="Resume").focus()
    service.send_events(build_event(MARKUP, b"not an image", caption=MARKUP), build_event("other", b"nor this"))
    expect(page.locator("#queued")).to_have_text("2")
    page.keyboard.press("Enter")  # live updates kept the focus
    expect(page.locator("#to-failures strong")).to_have_text("2")

    page.locator("#to-failures").click()
    page.get_by_label(f"Select {MARKUP}").check()
    page.get_by_role("button", name="Replay 1 selected").click()
    expect(page.get_by_role("status")).to_have_text("1 figure queued again.")
    expect(page.locator("#failures summary", has_text="2 runs")).to_be_visible()  # without a reload
    page.locator("#actions").get_by_role("link", name=MARKUP).click()
    expect(page.locator("#history .badge")).to_have_text(["failed", "replayed", "failed"])
    expect(page.locator("#history")).to_contain_text("night shift@127.0.0.1")
    expect(page.locator(".caption")).to_have_text(MARKUP)
    assert len(service.get_figure("other")["history"]) == 1


def test_a_dropped_figure_is_analysed_and_left_out_of_exports(page, run_command):
    page.goto("/try")
    page.evaluate(
        """encoded => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([Uint8Array.from(atob(encoded), c => c.charCodeAt(0))], "mine.jpg"));
            document.getElementById("drop").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
        }""",
        base64.b64encode((EXAMPLES / "cell.jpg").read_bytes()).decode(),
    )
    expect(page.locator("#drop canvas")).to_be_visible()
    page.get_by_label("Caption").fill("The image shows a lymphocyte (arrow).")
    page.get_by_role("button", name="Analyse").click()
    expect(page.locator("mark")).to_have_text("lymphocyte")
    assert "mine.jpg" not in run_command("export", "--out", "-").stdout + run_command("search", "lymphocyte").stdout
    assert "mine.jpg" in run_command("export", "--out", "-", "--include-hidden").stdout
    assert "mine.jpg" in run_command("search", "lymphocyte", "--include-hidden").stdout


def test_a_form_on_another_page_changes_nothing(page, service):
    page.goto("about:blank")
    page.set_content(f"<form method=post action='{service.url}/pause'><button>Go</button></form>")
    with page.expect_response("**/pause") as response:
        page.get_by_role("button").click()
    assert response.value.status == 403
    assert not service.get_status()["paused"]


def test_pages_follow_the_colour_scheme_and_fit_a_phone(page):
    backgrounds = set()
    page.set_viewport_size({"width": 390, "height": 800})
    for scheme, paths in (
        ("dark", ("/", "/failures", "/operations", "/try")),
        ("light", ("/gallery?q=cell", "/figure?id=compound")),
    ):
        page.emulate_media(color_scheme=scheme)
        for path in paths:
            page.goto(path)
            assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert page.locator(".top").bounding_box()["height"] < 70
    expect(page.locator("#findings li").first).to_be_in_viewport()
