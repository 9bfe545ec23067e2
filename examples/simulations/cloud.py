"""What the example simulations share: machines, a clock, the /_sim routes and a server."""

import json
import ssl
import threading
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

BOOT_SECONDS = 1.0
SIZES = {"small": (2, 4096), "large": (4, 8192)}
SWITCHES = ("quota", "stock-out", "revoke")

Reply = tuple[int, object]


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: Message
    body: bytes


@dataclass
class Machine:
    id: str
    name: str
    size: str
    labels: dict[str, str]
    user_data: str
    address: str
    ready_at: float


@dataclass
class Account:
    machines: dict[str, Machine] = field(default_factory=dict)
    switches: set[str] = field(default_factory=set)
    # Tickets, or idempotency keys.
    remembered: dict[str, Any] = field(default_factory=dict)
    advanced: float = 0
    made: int = 0
    requests: int = 0


class Cloud(ABC):
    region: str
    credentials: dict[str, str]
    more_controls: tuple[str, ...] = ()

    def __init__(self) -> None:
        self.account = Account()

    @abstractmethod
    def api(self, request: Request) -> Reply: ...

    def now(self) -> float:
        return time.time() + self.account.advanced

    def runs(self, machine: Machine) -> bool:
        return self.now() >= machine.ready_at

    def make(self, name: str, size: str, labels: dict[str, str], user_data: str) -> Machine:
        self.account.made += 1
        number, ready_at = self.account.made, self.now() + BOOT_SECONDS
        address = f"203.0.113.{number % 250 + 1}"
        machine = Machine(f"m{number:06}", name, size, labels, user_data, address, ready_at)
        self.account.machines[machine.id] = machine
        return machine

    def info(self) -> dict[str, object]:
        controls = ["reset", "advance", "inspect", *SWITCHES, *self.more_controls]
        place = {"region": self.region, "size": "small", "otherSize": "large", "settings": {}}
        return {"version": 1, "controls": controls, "credentials": self.credentials, **place}

    def answer(self, request: Request) -> Reply:
        if request.path.startswith("/_sim/"):
            return self.control(request.path[6:], json.loads(request.body or "{}"))
        self.account.requests += 1
        return self.api(request)

    def control(self, name: str, body: dict[str, Any]) -> Reply:
        account = self.account
        if name == "info":
            return 200, self.info()
        if name == "ledger":
            billing = [bill(machine) for machine in account.machines.values()]
            return 200, {"billing": billing, "foreign": [], "requests": account.requests}
        if name == "inspect":
            named = [it for it in account.machines.values() if it.name == body["name"]]
            return (200, self.inspect(named[0])) if named else (400, {"error": "no such node"})
        if name == "reset":
            self.account = Account()
        elif name == "advance":
            account.advanced += body["ms"] / 1000
        elif name in SWITCHES:
            (account.switches.add if body["on"] else account.switches.discard)(name)
        elif name == "expire-tokens" and name in self.more_controls:
            account.remembered.clear()
        else:
            return 404, {"error": "no such control"}
        return 200, {}

    def inspect(self, machine: Machine) -> dict[str, object]:
        return {
            "running": self.runs(machine),
            "region": self.region,
            "size": machine.size,
            "arch": "amd64",
            "imageArch": "amd64",
            "labels": machine.labels,
            "userData": machine.user_data,
            "publicIPv4": machine.address,
        }


def bill(machine: Machine) -> dict[str, str]:
    cluster = machine.labels.get("geass-cluster", "")
    return {"kind": "machine", "id": machine.id, "name": machine.name, "cluster": cluster}


def serve(cloud: Cloud, tls: ssl.SSLContext | None = None) -> None:
    one_at_a_time = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def respond(self) -> None:
            path, _, query = self.path.partition("?")
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with one_at_a_time:
                status, reply = cloud.answer(Request(self.command, path, query, self.headers, body))
            text = json.dumps(reply)
            head = f"Content-Type: application/json\r\nContent-Length: {len(text)}"
            self.wfile.write(f"HTTP/1.1 {status} -\r\n{head}\r\n\r\n{text}".encode())

        do_GET = do_POST = do_DELETE = respond

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
    print(json.dumps({**cloud.info(), "url": url}), flush=True)
    server.serve_forever()
