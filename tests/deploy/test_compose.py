import subprocess
from pathlib import Path, PurePosixPath

from figpoint_workers.settings import Settings
from tests.support.deployment import (
    DEPLOY,
    ROLES,
    ROOT,
    generate_env_file,
    read_compose_services,
    read_dockerfile,
    read_yaml,
    run_compose_config,
)


def test_no_secret_has_a_default(secrets):
    for missing in secrets.keys() - {"FIGPOINT_NOTIFY_SECRET"}:  # only outgoing webhooks need that one
        process = run_compose_config(secrets | {missing: ""})
        assert process.returncode != 0
        assert missing in process.stderr
        assert "make-env.sh" in process.stderr


def test_secrets_are_fresh_private_and_never_overwritten(secrets, tmp_path):
    others = generate_env_file(tmp_path)
    assert len({*secrets.values(), *others.values()}) == 2 * len(secrets)
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600

    before = (tmp_path / ".env").read_text()
    assert subprocess.run([DEPLOY / "make-env.sh"], cwd=tmp_path, capture_output=True).returncode == 1
    assert (tmp_path / ".env").read_text() == before


def test_ports_are_published_only_on_loopback(compose):
    assert {port.get("host_ip") for service in compose.values() for port in service.get("ports", ())} == {"127.0.0.1"}


def test_what_keeps_running_is_restarted_and_checked(compose):
    for name in compose.keys() - {"migrate", "cli"}:
        assert compose[name]["restart"] == "unless-stopped", name
        assert compose[name]["healthcheck"]["test"], name


def test_data_lies_in_volumes_and_the_roles_share_one_store(compose):
    def get_volumes(name):
        return {(mount["source"], mount["target"]) for mount in compose[name]["volumes"] if mount["type"] == "volume"}

    assert all(get_volumes(name) for name in compose)
    assert all(get_volumes(name) == {("store", "/data")} for name in ROLES)
    assert any(arguments[0] == "ENV" and "FIGPOINT_HOME=/data" in arguments for arguments in read_dockerfile())


def test_roles_wait_for_the_migrations(compose):
    for name in ROLES:
        assert compose[name]["depends_on"]["migrate"]["condition"] == "service_completed_successfully"


def test_workers_scale_and_settings_reach_only_the_roles_that_they_are_for(secrets):
    overrides = {"WORKER_REPLICAS": "4", "FIGPOINT_METHOD": "classic", "FIGPOINT_ALLOWED_HOSTS": "figures.example.org"}
    services = read_compose_services(secrets | overrides)
    worker = services["worker"]
    assert worker["deploy"]["replicas"] == 4
    assert not worker.keys() & {"ports", "container_name"}
    assert worker["environment"]["FIGPOINT_METHOD"] == "classic"
    for variable in ("FIGPOINT_ALLOWED_HOSTS", "FIGPOINT_ADMIN_TOKEN", "FIGPOINT_WEBHOOK_SECRET"):
        assert [name for name, service in services.items() if service.get("environment", {}).get(variable)] == ["api"]


def test_every_setting_is_passed_on_but_the_directories_that_the_volume_fixes(compose):
    variables = {name for service in compose.values() for name in service.get("environment", ())}
    names = {name for name in variables if name.startswith("FIGPOINT_")}
    assert names == {f"FIGPOINT_{name.upper()}" for name in Settings.model_fields.keys() - {"home", "store_url"}} | {
        "FIGPOINT_MODEL_DIRECTORY"
    }


def test_grafana_is_given_the_dashboard_and_the_prometheus_beside_it(compose):
    mounts = [mount for mount in compose["grafana"]["volumes"] if mount["type"] == "bind"]
    directories = {Path(mount["source"]): str(PurePosixPath(mount["target"]).parent) for mount in mounts}
    assert all(path.is_file() for path in directories)
    (provider,) = read_yaml("grafana/provider.yml")["providers"]
    assert directories[DEPLOY / "grafana/figpoint.json"] == provider["options"]["path"]
    (source,) = read_yaml("grafana/datasource.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{compose['prometheus']['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == read_yaml("prometheus/prometheus.yml")["global"]["scrape_interval"]


def test_the_image_runs_figpoint_and_not_as_root():
    last = {instruction: arguments for instruction, *arguments in read_dockerfile()}
    assert int(last["USER"][0].partition(":")[0]) > 0
    assert last["ENTRYPOINT"] == ["[figpoint]"]


def test_the_build_is_sent_only_what_it_copies():
    first, *patterns = (line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#"))
    copies = (
        arguments[1:-1]
        for arguments in read_dockerfile()
        if arguments[0] == "COPY" and not arguments[1].startswith("--from")
    )
    assert first == "*"
    assert {line[1:] for line in patterns if line.startswith("!")} == {path for paths in copies for path in paths}
