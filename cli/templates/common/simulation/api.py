"""The cloud's API. It refuses whatever it does not model, so that a driver's typo shows."""

import math
import re
from dataclasses import asdict
from datetime import datetime, timezone

from .account import DELETE_MS, IMAGES, PLANS, REGIONS, TOKEN, Account, Server
from .wire import Fields, Json, Refusal, Reply, Request, invalid

# Small, so that a driver that reads only one page fails.
PAGE_SIZE = 3
MAX_USER_DATA_BYTES = 65536


def refuse(refusal: Refusal) -> Reply:
    """The cloud's error envelope."""
    body = {"error": {"code": refusal.code, "message": refusal.message}}
    return Reply(body, refusal.status, refusal.headers)


def answer(account: Account, request: Request) -> "Json | Reply":
    account.requests += 1
    admit(account, request)
    route = f"{request.method} {request.path}"
    if route == "GET /v1/plans":
        return list_plans(account, request)
    if route == "GET /v1/servers":
        return list_servers(account, request)
    request.allow_query()
    if route == "GET /v1/account":
        return {"account": {"name": "Example Ltd"}}
    if route == "POST /v1/servers":
        return {"server": show(account, create(account, request))}
    if match := re.fullmatch(r"(GET|DELETE) /v1/servers/([^/]+)", route):
        server = find(account, match[2])
        if request.method == "DELETE" and server.gone_at_ms is None:
            server.gone_at_ms = account.now_ms + DELETE_MS
            server.revision += 1
        return {"server": show(account, server)}
    raise Refusal(404, "no_route", f"there is no route {route}")


def admit(account: Account, request: Request) -> None:
    if request.headers.get("authorization") != f"Bearer {TOKEN}" or "revoke" in account.switches:
        raise Refusal(401, "unauthorized", "the token is not valid")
    if (wait_ms := account.throttled_until_ms - account.now_ms) > 0:
        retry_after = {"Retry-After": str(math.ceil(wait_ms / 1000))}
        raise Refusal(429, "rate_limited", "too many requests", retry_after)
    if request.method != "GET" and "read-only" in account.switches:
        raise Refusal(403, "forbidden", "the token may only read")


def page(request: Request, key: str, items: dict[int, Json]) -> Json:
    """The items that follow the cursor, which is the number of the last one seen."""
    cursor = request.parameter("cursor") or "0"
    if not re.fullmatch(r"[0-9]{1,18}", cursor):
        raise invalid("the cursor is not one of ours")
    numbers = [number for number in items if number > int(cursor)]
    shown = numbers[:PAGE_SIZE]
    return {
        key: [items[number] for number in shown],
        "next_cursor": str(shown[-1]) if shown != numbers else None,
    }


def list_plans(account: Account, request: Request) -> Json:
    request.allow_query("cursor")
    plans = ({**asdict(plan), "in_stock": account.in_stock(plan)} for plan in PLANS.values())
    return page(request, "plans", dict(enumerate(plans, start=1)))


def list_servers(account: Account, request: Request) -> Json:
    request.allow_query("cursor", "name", "label")
    name, labels = request.parameter("name"), set(request.query.get("label", []))
    found = {
        server.id: show(account, server)
        for server in account.servers
        if name in ("", server.name)
        and labels <= {f"{key}={value}" for key, value in server.labels.items()}
    }
    return page(request, "servers", found)


def find(account: Account, server_id: str) -> Server:
    for server in account.servers:
        if str(server.id) == server_id:
            return server
    raise Refusal(404, "not_found", "there is no such server")


def create(account: Account, request: Request) -> Server:
    server = read_server(account, request)
    if any(other.name == server.name for other in account.servers):
        raise Refusal(409, "name_taken", f"a server is already named {server.name}")
    if "quota" in account.switches:
        raise Refusal(403, "server_limit", "the account may have no more servers")
    if not account.in_stock(server.plan):
        raise Refusal(409, "out_of_stock", f"{server.plan.id} is sold out in {server.region}")
    server.fails, account.next_create_fails = account.next_create_fails, False
    account.all_servers.append(server)
    return server


def read_server(account: Account, request: Request) -> Server:
    if request.headers.get("content-type") != "application/json":
        raise Refusal(415, "not_json", "the body must be application/json")
    fields = Fields(request.body)
    plan = PLANS.get(fields.take("plan", str))
    if plan is None:
        raise invalid("there is no such plan")
    server = Server(
        id=account.next_id(),
        name=fields.take("name", str),
        labels=fields.take("labels", dict, {}),
        created_ms=account.now_ms,
        region=fields.take("region", str),
        plan=plan,
        image=fields.take("image", str),
        disk_gb=fields.take("disk_gb", int, plan.disk_gb),
        spot=fields.take("spot", bool, False),
        user_data=fields.take("user_data", str, ""),
    )
    fields.refuse_the_rest()
    valid = {
        "name": re.fullmatch(r"[a-z0-9-]{1,63}", server.name),
        "labels": all(isinstance(value, str) for value in server.labels.values()),
        "region": server.region in REGIONS,
        "image": server.image in IMAGES,
        "disk_gb": 10 <= server.disk_gb <= 1000,
        "user_data": len(server.user_data.encode(errors="replace")) <= MAX_USER_DATA_BYTES,
    }
    if wrong := [name for name, is_valid in valid.items() if not is_valid]:
        raise invalid(f"not valid: {', '.join(wrong)}")
    return server


def show(account: Account, server: Server) -> Json:
    return {
        "id": str(server.id),
        "name": server.name,
        "status": server.status(account.now_ms),
        "region": server.region,
        "plan": server.plan.id,
        "ipv4": server.address(account.now_ms),
        "labels": dict(server.labels),
        "created": datetime.fromtimestamp(server.created_ms // 1000, timezone.utc).isoformat(),
    }
