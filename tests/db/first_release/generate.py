"""Regenerate this fixture with the first release: `RELEASE/.venv/bin/python generate.py`, from a checkout of b71729f.

The release's own service ingests generated inputs, once on SQLite and once on PostgreSQL. The fixture holds its data
directory, a dump of its PostgreSQL database, the events that it received and the output of its commands.
"""

import base64
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import redis
from PIL import Image

sys.path.insert(0, str(Path.cwd()))  # the release's test support

from tests.support.publisher import Pmc
from tests.support.servers import PostgresServer

FIXTURE_DIRECTORY = Path(__file__).parent
CAPTION = "The yellow arrow points to a single cell floating in saline."
ARTICLE_XML = """<article xmlns:xlink="http://www.w3.org/1999/xlink"><front><article-meta>
<article-id pub-id-type="doi">10.1234/AbC</article-id><article-version>{version}</article-version>
<title-group><article-title>Floating cells</article-title></title-group>
<permissions><license xlink:href="https://creativecommons.org/licenses/by/4.0/"/></permissions>
</article-meta></front><body>{figures}</body></article>"""
FIGURE_XML = (
    '<fig id="{name}"><label>Figure {name}</label><caption><p>A round macrophage (arrow).</p></caption>'
    '<graphic xlink:href="{name}.jpg"/></fig>'
)


def encode_figure(variant, image_format="JPEG", **options):
    """Encode the bundled cell example at a width that differs for each `variant`."""
    image = Image.open("examples/cell.jpg")
    image.thumbnail((240 + variant, 240 + variant))
    file = io.BytesIO()
    image.save(file, image_format, **options)
    return file.getvalue()


def build_event(figure_id, data, **fields):
    return {"id": figure_id, "image_base64": base64.b64encode(data).decode(), **fields}


def write_article(directory, version, figure_names):
    directory.mkdir()
    figures = "".join(FIGURE_XML.format(name=name) for name in figure_names)
    (directory / "article.xml").write_text(ARTICLE_XML.format(version=version, figures=figures))
    for index, name in enumerate(figure_names):
        (directory / f"{name}.jpg").write_bytes(encode_figure(10 * version + index))
    return directory


def run_scenario(home, database_url, pmc, output_directory):
    """Run the service in `home`, and write its events and its commands' output to `output_directory`."""
    environment = os.environ | {"FIGPOINT_HOME": str(home), "FIGPOINT_DATABASE_URL": database_url, "LOGNAME": "ops"}
    environment |= {"FIGPOINT_PMC_BUCKET_URL": pmc.url, "FIGPOINT_FETCH_HOSTS": pmc.host}
    command = [Path(sys.executable).with_name("figpoint")]

    def run_command(*arguments):
        return subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True).stdout

    def wait_until_idle():
        while any(json.loads(run_command("status", "--json"))[key] != 0 for key in ("queued", "running", "stream_lag")):
            time.sleep(1)

    image_url = pmc.serve("/remote.jpg", encode_figure(1)).replace("//", "//reader:hunter2@") + "?token=s3cret"
    tiff = encode_figure(2, "TIFF", compression="jpeg", save_all=True, append_images=[Image.new("RGB", (40, 30))])
    source = {"doi": "10.1234/own", "title": "Cells", "label": "Figure 1", "credit": "The authors"}
    events = [
        build_event("done", encode_figure(0), caption=CAPTION, article="10.1234/own", license="CC BY", source=source),
        build_event("revised", encode_figure(3), caption=CAPTION),
        build_event("pages", tiff, caption=CAPTION),
        build_event("failed", b"not an image"),
        build_event("replayed", b"not an image either"),
        {"id": "remote", "image_url": image_url, "caption": CAPTION},
        {"id": "PMC1", "pmcid": "PMC1"},
        {"id": "PMC2", "pmcid": "PMC2"},
    ]
    revision = build_event("revised", encode_figure(4), caption="A lymphocyte (arrow).")
    unreadable_event = {"id": "done", "caption": "It has no image."}
    pmc.publish(1, media={"f1.webp": encode_figure(5, "WEBP")})
    pmc.publish(2, media={"f1.webp": encode_figure(6, "WEBP")}, is_retracted=True)

    with subprocess.Popen([*command, "up", "--port", "0", "--workers", "1"], env=environment) as service:
        try:
            while not (home / "service.json").exists():
                time.sleep(1)
            wait_until_idle()
            client = redis.from_url(json.loads((home / "service.json").read_text())["redis_url"], protocol=2)
            for batch in (events, [revision, unreadable_event]):
                for event in batch:
                    client.xadd("figpoint:figures", {"event": json.dumps(event)})
                wait_until_idle()
            for version, figure_names in ((1, ["f1", "f2"]), (2, ["f1"])):
                run_command("submit", write_article(home.parent / f"v{version}", version, figure_names), "--wait")
            run_command("replay", "replayed")
            wait_until_idle()
        finally:
            service.terminate()

    output_directory.mkdir(exist_ok=True)
    latest_events = {event["id"]: event for event in [*events, revision]}
    export = run_command("export", "--format", "jsonl", "--out", "-", "--include-hidden")
    figure_ids = [json.loads(line)["id"] for line in export.splitlines()]
    outputs = {
        "events": list(latest_events.values()),
        "status": json.loads(run_command("status", "--json")),
        "failures": json.loads(run_command("failures", "--json")),
        "search": {words: json.loads(run_command("search", words, "--json")) for words in ("cell", "macrophage")},
        "show": [json.loads(run_command("show", figure_id)) for figure_id in [*figure_ids, "PMC1", "PMC2"]],
    }
    (output_directory / "export.jsonl").write_text(export)
    (output_directory / "commands.json").write_text(json.dumps(outputs) + "\n")


def generate_fixture():
    with tempfile.TemporaryDirectory() as directory, Pmc() as pmc:
        home = Path(directory, "home")
        run_scenario(home, "", pmc, FIXTURE_DIRECTORY / "sqlite")
        with closing(sqlite3.connect(home / "figpoint.db")) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        shutil.rmtree(FIXTURE_DIRECTORY / "home", ignore_errors=True)
        shutil.copytree(home / "store", FIXTURE_DIRECTORY / "home" / "store")
        shutil.copy(home / "figpoint.db", FIXTURE_DIRECTORY / "home")
    with tempfile.TemporaryDirectory() as directory, Pmc() as pmc, PostgresServer() as server:
        url = server.new_database()
        run_scenario(Path(directory, "home"), url, pmc, FIXTURE_DIRECTORY / "postgresql")
        dump = subprocess.check_output([server._bin / "pg_dump", "--inserts", "--no-owner", url], text=True)
        statements = (line for line in dump.splitlines() if line and not line.startswith(("--", "\\", "SET ")))
        (FIXTURE_DIRECTORY / "postgresql" / "dump.sql").write_text("\n".join(statements) + "\n")


if __name__ == "__main__":
    generate_fixture()
