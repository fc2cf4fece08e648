from urllib.parse import urlsplit

import kubernetes_validate
import pytest

from tests.support.deployment import ROLES, build_manifests, read_yaml


def get_pod(name):
    return build_manifests()["Deployment", name]["spec"]["template"]


def get_container(name):
    (only,) = get_pod(name)["spec"]["containers"]
    return only


def select_manifests(expected_kind):
    return {name: manifest for (kind, name), manifest in build_manifests().items() if kind == expected_kind}


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_the_manifests_fit_the_strict_schemas(version):
    built_in = [manifest for (kind, _), manifest in build_manifests().items() if kind != "ScaledObject"]
    assert len(built_in) == len(build_manifests()) - 1
    for manifest in built_in:
        kubernetes_validate.validate(manifest, version, strict=True)


@pytest.mark.parametrize("name", ROLES)
def test_a_role_runs_the_commands_that_compose_runs(name, compose):
    """test_run.py runs those."""
    assert "command" not in get_container(name)
    assert get_container(name)["args"] == compose[name]["command"]
    assert [first["args"] for first in get_pod(name)["spec"]["initContainers"]] == [compose["migrate"]["command"]]
    if name != "api":
        check = compose[name]["healthcheck"]["test"][1:]
        assert get_container(name)["startupProbe"]["exec"]["command"] == check
        assert get_container(name)["livenessProbe"]["exec"]["command"] == [*check, "--allow-outage"]


def test_only_the_api_has_its_secrets_and_host_names():
    api_variables = {"FIGPOINT_ADMIN_TOKEN", "FIGPOINT_WEBHOOK_SECRET", "FIGPOINT_ALLOWED_HOSTS"}
    for name in ROLES:
        names = {variable["name"] for variable in get_container(name)["env"]}
        assert names == {
            "FIGPOINT_STORE_URL",
            *{"api": api_variables, "notifier": {"FIGPOINT_NOTIFY_SECRET"}}.get(name, ()),
        }
    assert not select_manifests("Secret")


def test_pods_meet_the_restricted_standard_that_the_namespace_enforces():
    for name in select_manifests("Deployment"):
        spec = get_pod(name)["spec"]
        assert spec["securityContext"]["runAsNonRoot"]
        assert spec["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        for container_spec in (*spec["containers"], *spec.get("initContainers", ())):
            assert container_spec["securityContext"]["allowPrivilegeEscalation"] is False
            assert container_spec["securityContext"]["capabilities"] == {"drop": ["ALL"]}


def test_the_config_maps_that_pods_name_exist():
    names = set()
    for name in select_manifests("Deployment"):
        sources = (*get_pod(name)["spec"]["volumes"], *get_container(name).get("envFrom", ()))
        names |= {source[key]["name"] for source in sources for key in ("configMap", "configMapRef") if key in source}
    assert names == select_manifests("ConfigMap").keys()


def test_prometheus_grafana_and_the_autoscaler_name_services_that_lead_to_pods():
    (trigger,) = build_manifests()["ScaledObject", "worker"]["spec"]["triggers"]
    urls = (
        trigger["metadata"]["serverAddress"],
        read_yaml("grafana/datasource.yml")["datasources"][0]["url"],
        "//" + read_yaml("prometheus/prometheus.yml")["scrape_configs"][0]["static_configs"][0]["targets"][0],
    )
    for url in map(urlsplit, urls):
        name, *domain = url.hostname.split(".")
        service = build_manifests()["Service", name]
        (port,) = service["spec"]["ports"]
        assert domain in ([], [service["metadata"]["namespace"], "svc"])
        assert service["spec"]["selector"].items() <= get_pod(name)["metadata"]["labels"].items()
        assert port["port"] == url.port
        assert get_container(name)["ports"] == [{"name": port["targetPort"], "containerPort": url.port}]


def test_the_autoscaler_owns_the_workers_and_the_queue_can_feed_them_all():
    scaler = build_manifests()["ScaledObject", "worker"]["spec"]
    assert "replicas" not in build_manifests()["Deployment", scaler["scaleTargetRef"]["name"]]["spec"]
    settings = build_manifests()["ConfigMap", get_container("worker")["envFrom"][0]["configMapRef"]["name"]]["data"]
    processes = scaler["maxReplicaCount"] * int(get_container("worker")["args"][-1])
    assert int(settings["FIGPOINT_QUEUE_DEPTH"]) >= 2 * processes
