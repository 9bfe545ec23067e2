"""Rack: HTTPS with the certificate and key given as arguments, a login, and unique names."""

import json
import secrets
import ssl
import sys

from cloud import SIZES, Cloud, Machine, Reply, Request, serve

USER = "geass"
PASSWORD = 'a "quoted" password & more'
TICKET_SECONDS = 1800


def refuse(status: int, why: str) -> Reply:
    return status, {"errors": [why]}


class Rack(Cloud):
    more_controls = ("expire-tokens",)

    def __init__(self) -> None:
        super().__init__()
        self.region = "local"
        self.credentials = {"username": USER, "password": PASSWORD}

    def show(self, machine: Machine) -> dict[str, object]:
        about = {"id": machine.id, "name": machine.name, "template": machine.size}
        power = {"powered": self.runs(machine), "ip": machine.address}
        return {**about, **power, "notes": machine.labels, "script": machine.user_data}

    def api(self, request: Request) -> Reply:
        account = self.account
        if "revoke" in account.switches:
            return refuse(401, "the user is disabled")
        if (request.method, request.path) == ("POST", "/session"):
            return self.log_in(request)
        if account.remembered.get(request.headers.get("X-Ticket", ""), 0) < self.now():
            return refuse(401, "log in first")
        match request.method, request.path.split("/")[1:]:
            case "GET", ["templates"]:
                sizes = {name: {"cores": it[0], "mib": it[1]} for name, it in SIZES.items()}
                return 200, {"data": sizes}
            case "GET", ["vms"]:
                return 200, {"data": [self.show(it) for it in account.machines.values()]}
            case "POST", ["vms"]:
                return self.create(request)
            case "GET", ["vms", vm] if vm in account.machines:
                return 200, {"data": self.show(account.machines[vm])}
            case "DELETE", ["vms", vm] if vm in account.machines:
                return 200, {"data": account.machines.pop(vm).id}
        return refuse(404, "no such virtual machine")

    def log_in(self, request: Request) -> Reply:
        if json.loads(request.body) != {"user": USER, "password": PASSWORD}:
            return refuse(401, "wrong user or password")
        ticket = secrets.token_hex(16)
        self.account.remembered[ticket] = self.now() + TICKET_SECONDS
        return 200, {"data": {"ticket": ticket, "seconds": TICKET_SECONDS}}

    def create(self, request: Request) -> Reply:
        body, account = json.loads(request.body), self.account
        if body["template"] not in SIZES:
            return refuse(400, "no such template")
        if not body["script"].startswith("#!/bin/sh\n"):
            return refuse(400, "the script must be for /bin/sh")
        if any(it.name == body["name"] for it in account.machines.values()):
            return refuse(409, "the name is taken")
        if "quota" in account.switches:
            return refuse(402, "the pool is at its limit")
        if "stock-out" in account.switches and body["template"] == "small":
            return refuse(507, "no node has room")
        made = self.make(body["name"], body["template"], body["notes"], body["script"])
        return 201, {"data": self.show(made)}


if __name__ == "__main__":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[1], sys.argv[2])
    serve(Rack(), context)
