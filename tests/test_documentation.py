"""The documentation's links, and the completeness of its reference pages."""

import importlib
import re
from pathlib import Path

from figpoint_workers.client import Client
from figpoint_workers.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("examples/*.md"), *ROOT.glob("docs/**/*.md")])
SOURCE_SUFFIXES = {".html", ".js", ".json", ".py", ".sh", ".yaml", ".yml"}


def read_prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def list_anchors(page):
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_resolvable(path, anchor):
    return path.exists() and (not anchor or anchor in list_anchors(path))


def test_every_relative_link_and_anchor_resolves():
    links = [
        (page, target, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read_prose(page))
    ]
    assert links
    assert [
        f"{page.relative_to(ROOT)}: {target}#{anchor}"
        for page, target, anchor in links
        if not is_resolvable(page.parent / target if target else page, anchor)
    ] == []


def test_every_page_that_code_or_configuration_names_exists():
    source_paths = [ROOT / "docker-compose.yml"] + [
        path
        for directory in ("db", "deploy", "pipeline", "tests", "workers")
        for path in (ROOT / directory).rglob("*")
        if path.suffix in SOURCE_SUFFIXES
    ]
    references = [
        (path, target, anchor)
        for path in source_paths
        for target, anchor in re.findall(r"\b(docs/[\w/-]+\.md)#?([\w-]*)", path.read_text())
    ]
    assert references
    assert [
        f"{path.relative_to(ROOT)}: {target}#{anchor}"
        for path, target, anchor in references
        if not is_resolvable(ROOT / target, anchor)
    ] == []


def read_words(page_name):
    return set(re.findall(r"\w+", (ROOT / "docs" / "reference" / page_name).read_text()))


def test_the_python_reference_has_every_public_name():
    module_names = ["figpoint", *(f"figpoint.{name}" for name in ("articles", "evaluation", "exports", "inputs"))]
    names = {name for module_name in module_names for name in importlib.import_module(module_name).__all__}
    names |= {name for name in vars(Client) if not name.startswith("_")}
    assert names - read_words("python-api.md") == set()


def test_the_settings_reference_has_every_setting():
    assert {f"FIGPOINT_{name.upper()}" for name in Settings.model_fields} - read_words("settings.md") == set()
