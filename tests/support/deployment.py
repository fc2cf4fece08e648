"""The deployment files as their own tools parse them, and docker-compose.yml run as plain processes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import httpx
import yaml

from figpoint_workers.local import programs
from figpoint_workers.local.redis_server import find_free_port
from tests.support.servers import HOST, RedisServer, Server

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
ROLES = ("intake", "dispatcher", "fetcher", "follower", "notifier", "worker", "api")


def find_program(name):
    return programs.find_program(name, package=name)


def run_program(*command, **options):
    """What a command that must succeed prints."""
    process = subprocess.run(command, capture_output=True, text=True, timeout=240, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def generate_env_file(directory):
    """Run make-env.sh in `directory`, and return what it wrote."""
    run_program(DEPLOY / "make-env.sh", cwd=directory)
    return dict(line.split("=", 1) for line in (directory / ".env").read_text().splitlines())


def run_compose_config(variables):
    """Run `docker-compose config` for every profile, with only `variables` set."""
    command = [find_program("docker-compose"), "--env-file", os.devnull, "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True, timeout=120)


def read_compose_services(variables):
    process = run_compose_config(variables)
    assert (process.returncode, process.stderr) == (0, "")
    return json.loads(process.stdout)["services"]


@cache
def build_manifests():
    """What `kustomize build` gives, by kind and name."""
    built = yaml.safe_load_all(run_program(find_program("kustomize"), "build", DEPLOY / "kubernetes"))
    return {(manifest["kind"], manifest["metadata"]["name"]): manifest for manifest in built}


def read_alert_rules():
    return [rule for group in read_yaml("prometheus/alerts.yml")["groups"] for rule in group["rules"]]


def read_dashboard_queries():
    """Each query of the dashboard, with its panel's title."""
    panels = json.loads((DEPLOY / "grafana/figpoint.json").read_text())["panels"]
    return [(panel["title"], target["expr"]) for panel in panels for target in panel.get("targets", ())]


def read_dockerfile():
    """The Dockerfile's instructions, each as its keyword and arguments."""
    lines = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [arguments for line in lines if (arguments := shlex.split(line, comments=True))]


def install_from_dockerfile(directory):
    """Follow the Dockerfile's COPY and `uv sync` steps in `directory`, and return the environment's `bin`."""
    source, target = directory / "source", directory / "figpoint"
    source.mkdir()
    variables = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
    variables |= {"UV_PROJECT_ENVIRONMENT": str(target), "UV_PYTHON": os.path.realpath(sys.executable)}
    for instruction in read_dockerfile():
        match instruction:
            case ["COPY", *files, "./"]:
                for file in files:
                    shutil.copy(ROOT / file, source)
            case ["COPY", tree, destination]:
                shutil.copytree(ROOT / tree, source / destination, ignore=shutil.ignore_patterns("__pycache__"))
            case ["RUN", "uv", *arguments]:
                run_program(os.environ.get("UV") or find_program("uv"), *arguments, cwd=source, env=variables)
    shutil.rmtree(source)  # the image's last stage has none
    return target / "bin"


class Prometheus(Server):
    """It runs the shipped configuration, with `target` for the API's address and intervals fit for a test."""

    def __init__(self, directory, target):
        self.directory, self.address = directory, f"{HOST}:{find_free_port(HOST)}"
        shutil.copytree(DEPLOY / "prometheus", directory)
        config = read_yaml("prometheus/prometheus.yml")
        config["global"] |= dict.fromkeys(("scrape_interval", "scrape_timeout", "evaluation_interval"), "1s")
        (directory / "prometheus.yml").write_text(yaml.safe_dump(config).replace("api:8750", target))

    def spawn(self):
        # Debian's build would otherwise take the system's configuration and data.
        files = ("--config.file=prometheus.yml", "--storage.tsdb.path=data")
        command = [find_program("prometheus"), *files, f"--web.listen-address={self.address}"]
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.directory, stderr=log)

    def ping(self):
        try:
            self.get("rules")
        except httpx.HTTPError as error:
            raise ConnectionError from error

    def get(self, path, **parameters):
        response = httpx.get(f"http://{self.address}/api/v1/{path}", params=parameters, trust_env=False, timeout=30)
        return response.raise_for_status().json()["data"]

    def query_values(self, query):
        return [float(sample["value"][1]) for sample in self.get("query", query=query)["result"]]


class Containers:
    """Runs the services' commands with their own environments. Only addresses and directories are changed.

    `service` is a `tests.support.service.Service`, which keeps the log and ends the processes.
    """

    def __init__(self, services, service, installed, postgres):
        self.services, self.service, self.processes = services, service, {}
        self.redis = RedisServer(service.home.with_name("redis"), *services["redis"]["command"][1:])
        self._addresses = {
            r"postgresql://.*@postgres:5432/figpoint": postgres.new_database(),
            r"(?<=@)redis(?=:6379)": HOST,
            r"\b6379\b": str(self.redis.port),
            r"\b5432\b": str(postgres.port),
            r"\b8750\b": str(service.port),
        }
        servers = (programs.find_program("redis-server", package="redis-server"), Path(postgres.process.args[0]))
        self._path = os.pathsep.join([str(installed), *(str(server.parent) for server in servers), os.defpath])
        self.redis.url = self.environment("intake")["FIGPOINT_REDIS_URL"]

    def environment(self, name):
        overrides = {key: self._localize(value) for key, value in self.services[name]["environment"].items() if value}
        return {"PATH": self._path, "FIGPOINT_HOME": str(self.service.home), **overrides}

    def start(self, name):
        command = ["figpoint", *map(self._localize, self.services[name]["command"])]
        with self.service.log_file.open("a") as log:
            process = subprocess.Popen(command, env=self.environment(name), cwd="/", stdout=log, stderr=log)
        self.processes[name] = process
        self.service.processes.append(process)
        return process

    def exec(self, name, *command):
        """Run a command as if inside a service's container."""
        arguments = [self._localize(str(word)) for word in command]
        return subprocess.run(
            arguments, env=self.environment(name), cwd="/", capture_output=True, text=True, timeout=120
        )

    def is_healthy(self, name):
        assert name not in self.processes or self.processes[name].poll() is None, self.service.log
        kind, *arguments = self.services[name]["healthcheck"]["test"]
        return self.exec(name, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *arguments).returncode == 0

    def _localize(self, text):
        for pattern, address in self._addresses.items():
            text = re.sub(pattern, address, text)
        return text
