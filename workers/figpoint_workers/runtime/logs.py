"""Structured logs on standard error, with secrets redacted: JSON lines, or plain text on a terminal."""

import logging
import os
import re
import sys
from collections.abc import Iterable
from typing import Any

import structlog
from structlog.typing import EventDict, Processor

_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]+(?=@)")
_SECRET_QUERY_PARAMETER = re.compile(
    r"([?&][\w-]*(?:password|secret|token|signature|credential|sig|key)=)[^&\s\"']+", re.IGNORECASE
)
_SECRET_VARIABLE = re.compile(r"(FIGPOINT|AWS)_\w*(SECRET|TOKEN|PASSWORD|KEY)")
_MIN_SECRET_CHARACTERS = 6  # redacting shorter strings would garble the text

_secrets: set[str] = set()


def register_secrets(values: Iterable[str]) -> None:
    """Redact these values from now on. Each may list several secrets, separated by commas or spaces."""
    words = (word for value in values for word in value.replace(",", " ").split())
    _secrets.update(word for word in words if len(word) >= _MIN_SECRET_CHARACTERS)


register_secrets(value for name, value in os.environ.items() if _SECRET_VARIABLE.match(name))


def redact_secrets(text: str) -> str:
    """Return `text` without registered secrets, and without the passwords and signatures of URLs."""
    for secret in _secrets:
        text = text.replace(secret, "***")
    return _SECRET_QUERY_PARAMETER.sub(r"\1***", _URL_PASSWORD.sub(r"\1***", text))


def _redact_values(_logger: Any, _method: str, event: EventDict) -> EventDict:
    return {name: redact_secrets(value) if isinstance(value, str) else value for name, value in event.items()}


def configure_logging(role: str, level: str) -> None:
    """Send this process's logs of at least `level`, and its libraries' warnings, to standard error."""

    def add_role(_logger: Any, _method: str, event: EventDict) -> EventDict:
        return {**event, "role": role}

    processors: list[Processor] = [
        structlog.processors.add_log_level,
        add_role,
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.format_exc_info,
        _redact_values,
    ]
    renderer: Processor = structlog.processors.JSONRenderer()
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer(
            repr_native_str=True, exception_formatter=structlog.dev.plain_traceback
        )
    structlog.configure(
        processors=[*processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(foreign_pre_chain=processors, processor=renderer))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    pool_logger = logging.getLogger("multiprocessing")  # Celery's pool logs here, bypassing the root logger
    pool_logger.handlers, pool_logger.propagate = [handler], False
    logging.captureWarnings(True)
