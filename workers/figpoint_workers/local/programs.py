"""Server programs, from PATH or else from conda-forge, installed once into a cache directory."""

import asyncio
import fcntl
import os
import shutil
from pathlib import Path

import structlog

from figpoint_workers.settings import UsageError

log = structlog.get_logger()


def find_program(*names: str, package: str, cache_directory: Path | None = None) -> Path:
    """Return the first of `names` on PATH, or else install conda-forge's `package` and return `names[0]` from it."""
    for name in names:
        if path := shutil.which(name):
            return Path(path)
    return install_packages([package], cache_directory) / "bin" / names[0]


def install_packages(packages: list[str], cache_directory: Path | None = None) -> Path:
    """Install conda-forge's `packages` into one prefix, unless it is cached, and return the prefix."""
    package = "-".join(packages)
    cache_directory = cache_directory or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "figpoint"
    prefix = cache_directory / package
    prefix.mkdir(parents=True, exist_ok=True)
    with (cache_directory / f"{package}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            log.info("installing from conda-forge", package=package, directory=str(prefix))
            try:
                asyncio.run(_solve_and_install(packages, prefix))
            except Exception as error:  # py-rattler's errors have no common base class
                message = f"{package} is not on PATH, and installing it from conda-forge failed: {error}"
                raise UsageError(message) from error
            (prefix / ".complete").touch()
    return prefix


async def _solve_and_install(packages: list[str], prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
