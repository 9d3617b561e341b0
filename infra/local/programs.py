"""Java, Kafka, PostgreSQL and fonts: the machine's own where it has them, else fetched once."""

import asyncio
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from ..errors import OntickError
from .account import reachable

POM = Path(__file__).with_name("pom.xml")
OLDEST_JAVA = 17
OLDEST_POSTGRES = 15
FETCHED_POSTGRES = 17
# For programs that an account other than root must be able to run.
SHARED_CACHE = Path("/var/cache/ontick")
_COMPLETE = ".complete"
# Where distributions keep PostgreSQL's server programs, off the PATH.
_POSTGRES_HOMES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)


def cache_dir() -> Path:
    if given := os.environ.get("ONTICK_CACHE"):
        return Path(given).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ontick"


@cache
def java() -> Path:
    homes = [Path(home, "bin") for home in [os.environ.get("JAVA_HOME")] if home]
    for program in _installed("java", homes):
        if _major([program, "-version"], r'version "(\d+)') >= OLDEST_JAVA:
            return program
    return _from_conda("Java", cache_dir() / "openjdk-21", "openjdk 21.*") / "lib/jvm/bin/java"


@cache
def kafka_jars() -> Path:
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    return _once("Apache Kafka from Maven", cache_dir() / f"kafka-{digest}", _resolve_jars)


@cache
def postgres_programs(major: int | None = None) -> Path:
    """The folder that holds `initdb` and `postgres`, of that major version if one is given."""
    homes = [home for pattern in _POSTGRES_HOMES for home in sorted(Path("/").glob(pattern))[::-1]]
    for program in _installed("postgres", homes):
        if reachable(program) and program.with_name("initdb").exists():
            found = _major([program, "--version"], r"\) (\d+)")
            if found == major or (major is None and found >= OLDEST_POSTGRES):
                return program.parent
    major = major or FETCHED_POSTGRES
    prefix = (cache_dir() if reachable(cache_dir()) else SHARED_CACHE) / f"postgresql-{major}"
    return _from_conda("PostgreSQL", prefix, f"postgresql {major}.*") / "bin"


def fonts(package: str) -> Path:
    """The folder of a conda-forge package of Noto fonts."""
    return _from_conda("the Noto fonts", cache_dir() / package, package, alone=True) / "fonts"


def has_fonts(package: str) -> bool:
    """Whether `fonts` would return without fetching."""
    return (cache_dir() / package / _COMPLETE).exists()


def _installed(name: str, homes: list[Path]) -> Iterator[Path]:
    if os.environ.get("ONTICK_FETCH_PROGRAMS") != "always":
        for folder in [*map(Path, os.get_exec_path()), *homes]:
            if found := shutil.which(name, path=folder):
                yield Path(found).resolve()


def _major(command: list[str | Path], pattern: str) -> int:
    with suppress(OSError):
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if match := re.search(pattern, done.stdout + done.stderr):
            return int(match[1])
    return 0


def _once(what: str, folder: Path, fetch: Callable[[Path], None]) -> Path:
    """Marks the folder only when it is complete, so an interrupted fetch starts again."""
    mark = folder / _COMPLETE
    if mark.exists():
        return folder
    # A strict umask would keep the programs from the account that runs PostgreSQL.
    umask = os.umask(0o022)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not mark.exists():
                print(f"Fetching {what} into {folder} (once)", file=sys.stderr, flush=True)
                shutil.rmtree(folder, ignore_errors=True)
                fetch(folder)
                mark.touch()
    except OSError as error:
        raise OntickError(f"cannot fetch {what}: {error}") from None
    finally:
        os.umask(umask)
    return folder


def _from_conda(what: str, prefix: Path, spec: str, *, alone: bool = False) -> Path:
    """`alone` leaves out the packages that it depends on."""

    async def fetch(folder: Path) -> None:
        from rattler import Gateway, VirtualPackage, install, solve

        downloads = cache_dir() / "downloads"
        try:
            records = await solve(
                ["conda-forge"],
                [spec],
                gateway=Gateway(cache_dir=downloads / "index"),
                virtual_packages=VirtualPackage.detect(),
            )
            if alone:
                records = [each for each in records if each.name.normalized == spec.split()[0]]
            megabytes = sum(record.size or 0 for record in records) / 2**20
            print(f"  {megabytes:.0f} MiB to download", file=sys.stderr, flush=True)
            await install(records, folder, cache_dir=downloads / "packages", show_progress=True)
        except Exception as error:  # rattler's exceptions share no narrower base.
            raise OntickError(
                f"cannot fetch {spec} from conda-forge: {error}\n"
                f"Check the network, or install {what} yourself and try again."
            ) from None

    return _once(f"{what} from conda-forge", prefix, lambda folder: asyncio.run(fetch(folder)))


def _resolve_jars(folder: Path) -> None:
    maven = next(_installed("mvn", []), None)
    if maven is None:
        # Without its dependencies, which would include a second Java.
        maven = _from_conda("Maven", cache_dir() / "maven-3", "maven 3.*", alone=True) / "bin/mvn"
    command = [str(maven), "--batch-mode", "--update-snapshots", "--strict-checksums"]
    command += ["--file", str(POM), "dependency:copy-dependencies", "-DincludeScope=runtime"]
    errors, files = [], 0
    with (
        Console(stderr=True).status("  asking Maven") as status,
        subprocess.Popen(
            [*command, f"-DoutputDirectory={folder}"],
            env=_maven_environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process,
    ):
        assert process.stdout
        try:
            for line in process.stdout:
                if "Downloaded from" in line:
                    files += 1
                    status.update(f"  {files} files downloaded")
                elif not line.startswith(("[INFO]", "[WARNING]")):
                    errors.append(line)
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise OntickError("cannot fetch Apache Kafka. Maven says:\n" + "".join(errors[:3]).strip())


def _maven_environment() -> dict[str, str]:
    home = java().parent.parent
    # A version manager's shim is not inside a JDK; Maven then finds Java on the PATH.
    return {**os.environ, "JAVA_HOME": str(home) if (home / "release").exists() else ""}
