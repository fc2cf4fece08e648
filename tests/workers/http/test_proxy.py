"""The console as it is deployed: on PostgreSQL and S3, behind a reverse proxy that terminates TLS."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import TIMEOUT_MS, launch_browser
from tests.support.console import ReverseProxy
from tests.support.servers import HOST, S3Server
from tests.support.service import EXAMPLES, Service


@pytest.fixture
def service(postgres, tmp_path):
    with S3Server(tmp_path / "s3") as s3:
        settings = {"database_url": postgres.new_database(), "store_url": s3.url}
        with Service(tmp_path, s3.variables, allowed_hosts=ReverseProxy.host_name, **settings) as service:
            service.start_up()
            yield service


@pytest.fixture
def proxy(service, tmp_path):
    with ReverseProxy(tmp_path / "proxy", f"{HOST}:{service.port}") as proxy:
        yield proxy


@pytest.fixture
def browser(proxy):
    with launch_browser() as browser:
        yield browser


def test_a_figure_is_uploaded_reviewed_found_and_deleted(browser, proxy, service):
    page = browser.new_page(base_url=proxy.url, ignore_https_errors=True)
    page.set_default_timeout(TIMEOUT_MS)
    page.goto(service.run_command("sign-in").stdout.strip().replace(service.url, ""))
    expect(page.locator("#health")).to_have_text("Live")
    assert [cookie["secure"] for cookie in page.context.cookies()] == [True]

    page.get_by_role("link", name="Try a figure").first.click()
    page.locator("[type=file]").set_input_files(EXAMPLES / "cell.jpg")
    page.get_by_label("Caption").fill("The image shows a lymphocyte (arrow).")
    page.get_by_label("Add it to the gallery").check()
    page.get_by_role("button", name="Analyse").click()
    page.wait_for_selector("#canvas[style]")
    page.locator("mark").click()
    expect(page.locator("#detail")).to_have_attribute("href", re.compile(re.escape(proxy.url)))
    page.get_by_role("button", name="Accept").click()
    expect(page.locator("#review-message")).to_have_text("Saved: accepted.")
    page.goto("/gallery?q=lymphocyte")
    page.locator(".tile", has_text="reviewed").click()
    page.get_by_role("link", name="Delete…").click()
    page.get_by_role("button", name="Delete permanently").click()
    expect(page.locator("#tombstones")).to_contain_text("cell.jpg")
    assert service.get_results() == {}
