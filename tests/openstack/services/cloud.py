"""Runs OpenStack's own services. Start it in a network namespace of its own.

cloud.py migrate TEMPLATE   makes empty databases
cloud.py run TEMPLATE       prints `ready`, and runs a copy of them until its input ends
"""

import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import seed
from configuration import AUTH_URL, PASSWORD, PORTS, configure, database_url

SERVICE = Path(__file__).with_name("service.py")
START_SECONDS = 900


class Processes:
    """Children by name. Each writes to the log of that name."""

    def __init__(self, state: Path) -> None:
        self.state = state
        self.children: dict[str, subprocess.Popen[bytes]] = {}

    def spawn(self, name: str, *arguments: object) -> None:
        with open(self.state / f"{name}.log", "a") as log:
            self.children[name] = subprocess.Popen(
                [str(it) for it in arguments], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def serve(self, *names: str) -> None:
        for name in names:
            self.spawn(name, sys.executable, SERVICE, self.state, name)

    def manage(self, service: str, *arguments: object) -> str:
        name = f"{service}-manage"
        self.spawn(name, name, "--config-file", self.state / f"{service}.conf", *arguments)
        return name

    def fail(self, name: str) -> None:
        sys.exit(f"{name} failed:\n" + (self.state / f"{name}.log").read_text()[-3000:])

    def finish(self, *names: str) -> None:
        for name in names:
            if self.children.pop(name).wait():
                self.fail(name)

    def wait(self, *names: str) -> None:
        give_up_at = time.monotonic() + START_SECONDS
        for name in names:
            while not is_listening(PORTS[name]):
                if self.children[name].poll() is not None or time.monotonic() > give_up_at:
                    self.fail(name)
                time.sleep(0.3)

    def close(self) -> None:
        for child in self.children.values():
            child.kill()
            child.wait()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def migrate(processes: Processes) -> None:
    state, manage, finish = processes.state, processes.manage, processes.finish
    processes.serve("neutron-tables")
    finish(
        manage("keystone", "db_sync"),
        manage("glance", "db_sync"),
        manage("placement", "db", "sync"),
        manage("cinder", "db", "sync"),
        manage("nova", "api_db", "sync"),
        "neutron-tables",
    )
    owner = ["--keystone-user", os.getuid(), "--keystone-group", os.getgid()]
    finish(manage("nova", "db", "sync", "--local_cell"), manage("keystone", "fernet_setup", *owner))
    finish(manage("keystone", "credential_setup", *owner))
    bootstrap = [f"--bootstrap-password={PASSWORD}", "--bootstrap-region-id=RegionOne"]
    finish(manage("keystone", "bootstrap", *bootstrap, f"--bootstrap-public-url={AUTH_URL}"))
    shutil.copy(state / "nova.db", state / "nova_cell0.db")
    for path in state.glob("*.db"):
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("pragma journal_mode = wal")


def run(processes: Processes) -> None:
    def cells(*arguments: str) -> None:
        processes.finish(processes.manage("nova", "cell_v2", *arguments))

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    processes.serve("keystone", "placement", "glance", "neutron", "cinder", "brief")
    cells("map_cell0", "--database_connection", database_url(processes.state, "nova_cell0"))
    cells("create_cell", "--name", "cell1")
    processes.wait("keystone")
    seed.catalog()
    processes.wait("placement")
    processes.serve("nova")
    processes.wait("glance", "neutron")
    seed.images_and_network()
    processes.wait("nova", "cinder", "brief")
    cells("discover_hosts", "--strict")
    seed.flavors()
    print("ready", flush=True)
    sys.stdin.read()


def main(verb: str, template: Path) -> None:
    if verb == "migrate":
        template.mkdir()
        configure(template)
        with closing(Processes(template)) as processes:
            migrate(processes)
        return
    with tempfile.TemporaryDirectory(prefix="openstack-") as folder:
        logs = shutil.ignore_patterns("*.log")
        shutil.copytree(template, folder, dirs_exist_ok=True, ignore=logs)
        configure(Path(folder))
        with closing(Processes(Path(folder))) as processes:
            run(processes)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())
