"""Tally: every request is signed, names are not unique, and lists have a cursor."""

import base64
import hashlib
import hmac
import json
from urllib.parse import parse_qsl

from cloud import SIZES, Cloud, Machine, Reply, Request, serve

KEY_ID = "key-1"
SECRET_KEY = "not-a-real-key-0123456789"
PAGE = 4
SKEW_SECONDS = 300


def refuse(status: int, code: str, detail: str) -> Reply:
    return status, {"code": code, "detail": detail}


def tags(machine: Machine) -> list[str]:
    return [f"{key}={value}" for key, value in machine.labels.items()]


class Tally(Cloud):
    def __init__(self) -> None:
        super().__init__()
        self.region = "main"
        self.credentials = {"keyId": KEY_ID, "secretKey": SECRET_KEY}

    def is_signed(self, request: Request) -> bool:
        sent_at = request.headers.get("X-Tally-Time", "0")
        target = f"{request.headers['Host']}{request.path}?{request.query}"
        lines = [request.method, target, sent_at, hashlib.sha256(request.body).hexdigest()]
        digest = hmac.digest(SECRET_KEY.encode(), "\n".join(lines).encode(), "sha512")
        expected = f"TALLY {KEY_ID}:{base64.b64encode(digest).decode()}"
        fresh = abs(self.now() - int(sent_at)) < SKEW_SECONDS
        return fresh and request.headers["Authorization"] == expected

    def show(self, machine: Machine) -> dict[str, object]:
        phase, address = ("up", machine.address) if self.runs(machine) else ("building", None)
        about = {"id": machine.id, "flavour": machine.size, "tags": tags(machine)}
        return {**about, "phase": phase, "address": address}

    def api(self, request: Request) -> Reply:
        if not self.is_signed(request) or "revoke" in self.account.switches:
            return refuse(401, "signature", "the signature is wrong or stale")
        machines = self.account.machines
        match request.method, request.path.split("/")[1:]:
            case "GET", ["flavours"]:
                return 200, {"items": [[name, *size] for name, size in SIZES.items()]}
            case "GET", ["hosts"]:
                return self.page(dict(parse_qsl(request.query)))
            case "POST", ["hosts"]:
                return self.create(request)
            case "GET", ["hosts", host] if host in machines:
                return 200, self.show(machines[host])
            case "DELETE", ["hosts", host] if host in machines:
                return 200, self.show(machines.pop(host))
        return refuse(404, "missing", "there is no such thing")

    def page(self, query: dict[str, str]) -> Reply:
        later = [it for it in self.account.machines.values() if it.id > query.get("after", "")]
        wanted = [it for it in later if query["tag"] in tags(it)]
        cursor = wanted[PAGE - 1].id if len(wanted) > PAGE else None
        return 200, {"items": [self.show(it) for it in wanted[:PAGE]], "next": cursor}

    def create(self, request: Request) -> Reply:
        body, key = json.loads(request.body), request.headers["Idempotency-Key"]
        if key not in self.account.remembered:
            if body["flavour"] not in SIZES:
                return refuse(422, "flavour", "there is no such flavour")
            if "quota" in self.account.switches:
                return refuse(403, "limit", "the account has all the hosts that it may")
            if "stock-out" in self.account.switches and body["flavour"] == "small":
                return refuse(503, "sold-out", "that flavour is sold out")
            labels = dict(tag.split("=", 1) for tag in body["tags"])
            made = self.make(labels["geass-node"], body["flavour"], labels, body["cloudInit"])
            self.account.remembered[key] = made
        return 202, self.show(self.account.remembered[key])


if __name__ == "__main__":
    serve(Tally())
