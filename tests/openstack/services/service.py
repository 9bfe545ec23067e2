"""One service in one process: `service.py STATE NAME`. No installed file is changed.

OpenStack has no type hints and is not installed where this is linted, so it is imported by name.
"""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from configuration import HOST, PORTS, database_url


def make_neutron_tables(state: Path) -> None:
    """Neutron's migrations are not written for SQLite, so the tables come from its models."""
    engine = import_module("sqlalchemy").create_engine(database_url(state, "neutron"))
    import_module("neutron.db.migration.models.head").get_metadata().create_all(engine)


def begin_at_first_write() -> None:
    """SQLite fails at once when a transaction that has read goes on to write after another did.
    Begun at its first write, a transaction waits its turn."""

    def rewrite(_: Any, cursor: Any, statement: str, parameters: Any, *_rest: Any) -> Any:
        writes = statement.lstrip().upper().startswith(("INSERT", "UPDATE", "DELETE", "SAVEPOINT"))
        if writes and not cursor.connection.in_transaction:
            cursor.execute("BEGIN IMMEDIATE")
        return "SELECT 1" if statement == "BEGIN" else statement, parameters

    sqlalchemy = import_module("sqlalchemy")
    sqlalchemy.event.listen(sqlalchemy.Engine, "before_cursor_execute", rewrite, retval=True)


def start_workers(name: str) -> None:
    """The bus is in memory, so workers run as threads beside their API."""
    if name == "nova":
        create = import_module("nova.service").Service.create
        create(binary="nova-conductor", topic="conductor").start()
        create(binary="nova-scheduler", topic="scheduler").start()
        create(binary="nova-compute", topic="compute", topic_alt="compute-alt").start()
    if name == "cinder":
        # The stand-in storage has no device to copy an image to, so it says that it cloned it.
        storage = import_module("cinder.tests.fake_driver").FakeLoggingVolumeDriver
        storage.clone_image = lambda *_: (None, True)
        create = import_module("cinder.service").Service.create
        create(binary="cinder-scheduler").start()
        create(binary="cinder-volume", host=f"{HOST}@fake", service_name="fake").start()


def serve(state: Path, name: str) -> None:
    sys.argv = [name]
    if name in ("neutron", "cinder"):
        sys.argv += ["--config-file", f"{state}/{name}.conf"]
        backend = import_module("oslo_service.backend")
        backend.init_backend(backend.BackendType.THREADING)
    begin_at_first_write()
    if name == "neutron":
        # The stand-in switch asserts things of unit-test fixtures that Nova's ports do not have.
        switch = import_module("neutron.tests.unit.plugins.ml2.drivers.mechanism_test")
        switch.TestMechanismDriver._check_port_context = lambda *_: None
    if name == "brief":
        os.environ["OS_KEYSTONE_CONFIG_FILES"] = "brief.conf"
    modules = {"nova": "nova.wsgi.osapi_compute", "brief": "keystone.wsgi.api"}
    application = import_module(modules.get(name, f"{name}.wsgi.api")).application
    start_workers(name)
    server = import_module("cheroot.wsgi").Server
    address = ("127.0.0.1", PORTS[name])
    # Keystone keeps a request's token in an object that its threads would share.
    threads = 1 if name in ("keystone", "brief") else 16
    server(address, application, numthreads=threads, request_queue_size=128).safe_start()


if __name__ == "__main__":
    if sys.argv[2] == "neutron-tables":
        make_neutron_tables(Path(sys.argv[1]))
    else:
        serve(Path(sys.argv[1]), sys.argv[2])
