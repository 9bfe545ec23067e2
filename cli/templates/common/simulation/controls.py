"""The /_sim routes, by which the suite sets a scene and sees what the cloud really holds.

A scenario that needs a control that is missing here is skipped. Geass's docs/simulations.md
describes them all.
"""

from collections.abc import Callable

from .account import IMAGES, REGIONS, TOKEN, Account, Server
from .wire import Fields, Json, Refusal, Request, invalid

Control = Callable[[Account, Fields], "Json | None"]


def answer(account: Account, request: Request) -> Json:
    name = request.path.removeprefix("/_sim/")
    if (request.method, name) == ("GET", "info"):
        return info()
    if (request.method, name) == ("GET", "ledger"):
        return ledger(account)
    if request.method == "POST" and name in CONTROLS:
        return CONTROLS[name](account, Fields(request.body)) or {}
    raise Refusal(404, "no_route", f"there is no control {name}")


def info() -> Json:
    return {
        "version": 1,
        "controls": list(CONTROLS),
        "credentials": {"token": TOKEN},
        "region": REGIONS[0],
        "otherRegion": REGIONS[1],
        "size": "small",
        "otherSize": "medium",
        "arm64Size": "small-arm",
        "image": IMAGES[1],
        "settings": {},
        "sampleSettings": {"diskGb": "50"},
    }


def ledger(account: Account) -> Json:
    servers = account.servers
    return {
        "billing": [
            {
                "kind": "machine",
                "id": str(it.id),
                "name": it.name,
                "cluster": it.labels.get("geass-cluster", ""),
            }
            for it in servers
            if not it.foreign
        ],
        "foreign": [{"id": str(it.id), "revision": it.revision} for it in servers if it.foreign],
        "requests": account.requests,
    }


def named(account: Account, fields: Fields) -> Server:
    name = fields.take("name", str)
    for server in account.servers:
        if server.name == name:
            return server
    raise invalid(f"there is no server named {name}")


def switch(name: str) -> Control:
    def control(account: Account, fields: Fields) -> None:
        (account.switches.add if fields.take("on", bool) else account.switches.discard)(name)

    return control


def reset(account: Account, fields: Fields) -> None:
    account.reset(fields.take("seed", int, 0))


def advance(account: Account, fields: Fields) -> None:
    account.advanced_ms += fields.take("ms", int)


def throttle(account: Account, fields: Fields) -> None:
    account.throttled_until_ms = account.now_ms + fields.take("ms", int)


def fail_late(account: Account, _fields: Fields) -> None:
    account.next_create_fails = True


def reclaim(account: Account, fields: Fields) -> None:
    named(account, fields).gone_at_ms = account.now_ms


def disown(account: Account, fields: Fields) -> None:
    server = named(account, fields)
    server.labels, server.foreign = {}, True


def plant(account: Account, fields: Fields) -> None:
    """Adds other people's servers, which a careless driver would take for its own."""
    cluster, name = fields.take("cluster", str), fields.take("name", str)
    near_misses = [
        {"geass-managed": "true", "geass-cluster": f"{cluster}-2", "geass-node": name},
        {"geass-managed": "false", "geass-cluster": cluster, "geass-node": name},
        {"geass-cluster": cluster, "geass-node": name},
    ]
    for number in range(fields.take("count", int)):
        server_id, labels = account.next_id(), near_misses[number % len(near_misses)]
        account.all_servers.append(
            Server(server_id, f"{name}-{server_id}", labels, account.now_ms, foreign=True)
        )


def inspect(account: Account, fields: Fields) -> Json:
    server = named(account, fields)
    return {
        "running": server.status(account.now_ms) == "running",
        "region": server.region,
        "size": server.plan.id,
        "arch": server.plan.arch,
        # This cloud picks the build of an image that fits the plan.
        "imageArch": server.plan.arch,
        "image": server.image,
        "spot": server.spot,
        "labels": dict(server.labels),
        "userData": server.user_data,
        "publicIPv4": server.address(account.now_ms),
        "privateIPv4": None,
        "settings": {"diskGb": str(server.disk_gb)},
    }


CONTROLS: dict[str, Control] = {
    "reset": reset,
    "advance": advance,
    "throttle": throttle,
    "fail-late": fail_late,
    "reclaim": reclaim,
    "disown": disown,
    "plant": plant,
    "inspect": inspect,
    **{name: switch(name) for name in ["quota", "stock-out", "revoke", "read-only"]},
}
