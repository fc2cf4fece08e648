"""The `FIGPOINT_*` environment variables, and the file through which `up` shares them with other commands."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from figpoint.files import write_atomically
from figpoint.results import Method

DEFAULT_URL = "http://127.0.0.1:8750"
PMC_BUCKET_URL = "https://pmc-oa-opendata.s3.amazonaws.com"
PMC_SEARCH_URL = "https://eutils.ncbi.nlm.nih.gov/entrez/eutils/esearch.fcgi"

_POSTGRESQL_PREFIXES = ("postgresql://", "postgres://", "postgresql+psycopg://")
_SERVICE_FILE_FIELDS = (
    *("url", "redis_url", "database_url", "store_url", "method"),
    *("admin_token", "webhook_secret", "notify_secret"),
)


class UsageError(Exception):
    """A command cannot start until its arguments, settings or environment change."""


def _check_port(url: str) -> None:
    try:
        _ = urlsplit(url).port
    except ValueError:
        raise ValueError("its port is not a number; percent-encode any / ? # or @ in the password") from None


def _require_scheme(*schemes: str) -> AfterValidator:
    def validate_url(url: str) -> str:
        if url and urlsplit(url).scheme not in schemes:
            raise ValueError(f"it must start with {' or '.join(f'{scheme}://' for scheme in schemes if scheme)}")
        _check_port(url)
        return url

    return AfterValidator(validate_url)


def _normalize_redis_url(url: str) -> str:
    """Move credentials and `db` out of the query, which Celery ignores, and drop options that change reply types."""
    parts = urlsplit(url)
    if not parts.query:
        return url
    options = {name: value for name, value in parse_qsl(parts.query) if name not in ("protocol", "decode_responses")}
    query_username, query_password = (quote(options.pop(name, ""), safe="") for name in ("username", "password"))
    username, password = parts.username or query_username, parts.password or query_password
    netloc = (f"{username}:{password}@" if username or password else "") + parts.netloc.rpartition("@")[2]
    path = f"/{options.pop('db')}" if "db" in options else parts.path
    return parts._replace(netloc=netloc, path=path, query=urlencode(options, safe="/")).geturl()


def _normalize_store_url(url: str) -> str:
    """Make a directory absolute, so that commands in other working directories find the same files."""
    return str(Path(url).expanduser().absolute()) if url and not urlsplit(url).scheme else url


def _normalize_database_url(url: str) -> str:
    """Make SQLite's path absolute. An in-memory database is rejected, since each process would have its own."""
    if not url:
        return url
    if url.startswith(_POSTGRESQL_PREFIXES):
        hosts = url.partition("://")[2].partition("/")[0].partition("?")[0].rpartition("@")[2]
        for host in hosts.split(","):  # libpq accepts several
            _check_port(f"//{host}")
        return url
    if not url.startswith("sqlite:"):
        raise ValueError("it must start with postgresql:// or sqlite://")
    from sqlalchemy import make_url

    parsed_url = make_url(url) if url.startswith("sqlite:///") else None
    if parsed_url is None or not parsed_url.database or parsed_url.database == ":memory:":
        raise ValueError("it must name a file, as in sqlite:////var/lib/figpoint.db")
    return parsed_url.set(database=str(Path(parsed_url.database).expanduser().absolute())).render_as_string()


def _split_list(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


HttpUrl = Annotated[str, _require_scheme("https", "http")]
AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
TextList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_list)]


class Settings(BaseSettings):
    """docs/reference/settings.md describes each field."""

    model_config = SettingsConfigDict(env_prefix="FIGPOINT_", env_ignore_empty=True, frozen=True)

    home: AbsolutePath = Path("~/.local/share/figpoint")
    url: HttpUrl = DEFAULT_URL
    redis_url: Annotated[str, _require_scheme("redis", "rediss"), AfterValidator(_normalize_redis_url)] = Field(
        default="", repr=False
    )
    database_url: Annotated[str, AfterValidator(_normalize_database_url)] = Field(default="", repr=False)
    store_url: Annotated[str, _require_scheme("", "file", "s3"), AfterValidator(_normalize_store_url)] = Field(
        default="", repr=False
    )
    method: Method = Method.DEFAULT

    lease_seconds: float = Field(default=30, ge=1, le=86_400)
    stage_seconds: float = Field(default=120, ge=1, le=86_400)
    max_attempts: int = Field(default=4, ge=1)
    queue_depth: int = Field(default=16, ge=1, le=10_000)

    webhook_secret: SecretStr | None = None
    admin_token: SecretStr | None = None
    allowed_hosts: TextList = ()
    max_backlog: int = Field(default=1_000_000, ge=1)

    notify_urls: Annotated[tuple[HttpUrl, ...], NoDecode, BeforeValidator(_split_list)] = Field(default=(), repr=False)
    notify_secret: SecretStr | None = None

    fetch_hosts: TextList = ()
    fetch_rate: float = Field(default=10, ge=0.01, le=1000)
    fetch_seconds: float = Field(default=60, ge=1, le=86_400)
    fetch_mib: int = Field(default=100, ge=1, le=400)
    proxy_url: Annotated[str, _require_scheme("http")] = Field(default="", repr=False)
    no_proxy: TextList = ()
    pmc_bucket_url: HttpUrl = PMC_BUCKET_URL
    pmc_search_url: HttpUrl = PMC_SEARCH_URL
    ncbi_api_key: SecretStr | None = None
    ncbi_email: str = ""

    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    @property
    def service_file(self) -> Path:
        """The file in which `up` publishes its addresses and secrets."""
        return self.home / "service.json"

    @property
    def redis_directory(self) -> Path:
        """The data directory of the Redis server that `up` starts."""
        return self.home / "redis"

    @property
    def empty_stream_marker(self) -> Path:
        """A file that exists while that server is stopped with no event in its stream."""
        return self.redis_directory / "stream-empty"

    def read_service_file(self) -> dict[str, Any]:
        """Return the settings of the latest `up` in this home, or none if it has not run."""
        try:
            return dict(json.loads(self.service_file.read_bytes()))
        except FileNotFoundError, NotADirectoryError:
            return {}
        except (OSError, ValueError) as error:
            raise UsageError(f"FIGPOINT_HOME: {self.service_file} cannot be read: {error}.") from error

    def write_service_file(self) -> None:
        """Publish the addresses and secrets to other commands, in a file that only its owner can read."""
        values = {name: getattr(self, name) for name in _SERVICE_FILE_FIELDS}
        with write_atomically(self.service_file, permissions=0o600, sync=True) as file:
            file.write(json.dumps(values, indent=2, default=SecretStr.get_secret_value).encode())

    def iterate_secrets(self) -> Iterator[str]:
        """Yield the value of each secret setting."""
        return (value.get_secret_value() for _, value in self if isinstance(value, SecretStr))


def load(*, use_service_file: bool = True) -> Settings:
    """Return the environment's settings.

    Args:
        use_service_file: Whether addresses and secrets that the environment omits come from the latest `up`.

    Raises:
        UsageError: A value is invalid. The message names the variable and omits the value, which may be a secret.
    """
    try:
        settings = Settings()
        defaults = settings.read_service_file() if use_service_file else {}
        return Settings(**{name: value for name, value in defaults.items() if name not in settings.model_fields_set})
    except ValidationError as error:
        messages = (
            f"FIGPOINT_{str(detail['loc'][0]).upper()}: {detail['msg'].removeprefix('Value error, ')}."
            for detail in error.errors()
        )
        raise UsageError("\n".join(messages)) from None
