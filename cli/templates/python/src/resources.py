"""The cloud's JSON, and what it means to Geass."""

from datetime import datetime

from wit_world.imports.types import Arch, ErrorKind, Failure, Machine, Price, Size, State

from api import Json, member, optional

STATES = {
    "running": State.RUNNING,
    "stopped": State.STOPPED,
    "failed": State.STOPPED,
    "deleting": State.TERMINATING,
}


def to_size(plan: Json) -> Size:
    return Size(
        id=member(plan, "id", str),
        vcpus=member(plan, "cpus", int),
        memory_mib=member(plan, "memory_mib", int),
        disk_gb=member(plan, "disk_gb", int),
        arch=Arch.ARM64 if member(plan, "arch", str) == "arm64" else Arch.AMD64,
        price=Price(member(plan, "hourly_eur", float), "EUR"),
        available=member(plan, "in_stock", bool),
        extensions=[],
    )


def to_machine(server: Json) -> Machine:
    status, labels = member(server, "status", str), member(server, "labels", dict)
    failure = Failure(ErrorKind.UNAVAILABLE, "the server failed to start")
    return Machine(
        id=member(server, "id", str),
        name=optional(labels, "geass-node", str) or "",
        state=STATES.get(status, State.PENDING),
        public_ipv4=optional(server, "ipv4", str),
        private_ipv4=None,
        region=member(server, "region", str),
        size=member(server, "plan", str),
        labels=[(key, member(labels, key, str)) for key in labels],
        created_at=to_timestamp(member(server, "created", str)),
        failure=failure if status == "failed" else None,
        incomplete=False,
        extensions=[],
    )


def to_timestamp(text: str) -> int | None:
    try:
        return max(0, int(datetime.fromisoformat(text).timestamp() * 1000))
    except ValueError:
        return None
