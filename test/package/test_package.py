"""Each way to install the extension gives one that works, and that goes without a trace.

These tests install the committed code into the machine's own PostgreSQL, and remove it again.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Build, Installation, Mock, Postgres
from harness.paths import CHECKOUT
from harness.process import run

BUILD = Build.from_environment()
AS_ROOT = [] if os.geteuid() == 0 else ["sudo"]
MAKE = ["make", "--silent", f"--jobs={os.cpu_count()}", f"PG_CONFIG={BUILD.pg_config}"]

CATALOG_OBJECTS = """
    SELECT 'schema ' || nspname FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'
    UNION SELECT 'relation ' || oid::regclass FROM pg_class
    UNION SELECT 'function ' || oid::regprocedure FROM pg_proc
    UNION SELECT 'type ' || oid::regtype FROM pg_type
    UNION SELECT 'wrapper ' || fdwname FROM pg_foreign_data_wrapper
    UNION SELECT 'event trigger ' || evtname FROM pg_event_trigger
    UNION SELECT 'role ' || rolname FROM pg_roles
"""


def postgres_files() -> set[Path]:
    return {path for name in ("pkglibdir", "sharedir") for path in BUILD.directory(name).rglob("*")}


@pytest.fixture(autouse=True)
def files_are_as_before() -> Iterator[None]:
    before = postgres_files()
    if installed := [path for path in before if path.name.startswith("kafka_source")]:
        pytest.fail(f"these tests would overwrite an installed kafka_source: {installed}")
    yield
    assert postgres_files() == before


@pytest.fixture
def clone(tmp_path: Path) -> Path:
    run("git", "clone", CHECKOUT.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


def check_installed_extension() -> None:
    """It plans, it loads, and DROP EXTENSION removes all that it made."""
    with Mock() as mock, Postgres(Installation(BUILD)) as postgres, postgres.connect() as db:
        topic = mock.create_topic()
        mock.produce(topic, [{"id": number} for number in range(3)])
        db.run("CREATE TABLE loaded (id integer)")
        before = set(db.column(CATALOG_OBJECTS))

        db.run("CREATE EXTENSION kafka_source")
        db.create_server("kafka", mock.bootstrap_servers)
        db.run("SELECT kafka_source.create_job('j', 'kafka', %s, target => 'loaded')", [topic])
        plan = db.rows("SELECT low_watermark, high_watermark FROM kafka_source.work_units('j')")
        assert plan == [(0, 3)]
        db.run("CALL kafka_source.run('j')")
        assert db.column("SELECT id FROM loaded ORDER BY id") == [0, 1, 2]

        db.run("DROP SERVER kafka; DROP EXTENSION kafka_source")
        assert set(db.column(CATALOG_OBJECTS)) == before


def check_source_tree(tree: Path) -> None:
    run(*MAKE, cwd=tree)
    try:
        run(*AS_ROOT, *MAKE, "install", cwd=tree)
        check_installed_extension()
    finally:
        run(*AS_ROOT, *MAKE, "uninstall", cwd=tree)


def test_a_git_clone_installs(clone: Path) -> None:
    check_source_tree(clone)


def test_the_source_archive_installs(clone: Path, tmp_path: Path) -> None:
    run(*MAKE, "dist", cwd=clone)
    (archive,) = clone.glob("build/*.tar.gz")
    run("tar", "-xf", archive, cwd=tmp_path)
    check_source_tree(tmp_path / archive.name.removesuffix(".tar.gz"))


def test_the_debian_package_installs(clone: Path) -> None:
    run(*MAKE, "deb", cwd=clone)
    (deb,) = clone.glob("build/*.deb")
    depends = {each.split()[0] for each in run("dpkg-deb", "--field", deb, "Depends").split(",")}
    assert depends >= {f"postgresql-{BUILD.postgres_major}", "librdkafka1"}
    assert all(any(name.startswith(lib) for name in depends) for lib in ("libcurl", "libprotobuf"))
    try:
        run(*AS_ROOT, "dpkg", "--install", deb)
        check_installed_extension()
    finally:
        run(*AS_ROOT, "dpkg", "--purge", run("dpkg-deb", "--field", deb, "Package"))
