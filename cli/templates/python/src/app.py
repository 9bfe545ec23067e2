"""A Geass driver. driver.toml lists the requests that it may send."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports.types import (
    Account,
    Created,
    CreateRequest,
    Deletion,
    Error,
    ErrorKind,
    ListRequest,
    Machine,
    MachineRef,
    Size,
    SizesRequest,
    State,
)

import api
from api import Json, Problem, member
from resources import to_machine, to_size

DEFAULT_IMAGE = "ubuntu-24.04"

P = ParamSpec("P")
T = TypeVar("T")


def exported(call: Callable[P, T]) -> Callable[P, T]:
    """Gives a Problem to the host as the call's error. Any other exception is a driver fault."""

    @functools.wraps(call)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return call(*args, **kwargs)
        except Problem as problem:
            raise Err(Error(problem.kind, problem.message, problem.retry_after_ms, [])) from None

    return wrapper


class Machines(exports.Machines):
    @exported
    def verify(self) -> Account:
        account = api.send("GET", "/account").get("account")
        return Account(member(account, "name", str), expires_at=None, warnings=[], extensions=[])

    @exported
    def sizes(self, request: SizesRequest) -> list[Size]:
        return [to_size(plan) for plan in api.every("/plans", "plans")]

    @exported
    def create(self, request: CreateRequest) -> Created:
        if existing := find_existing(request):
            return existing
        # This cloud keeps names unique, so a second create cannot make a second machine. If yours
        # does not, raise OUTCOME_UNKNOWN here while request.attempt.unsettled_ms is above 0.
        try:
            reply = api.send("POST", "/servers", body=new_server(request))
            return Created(to_machine(member(reply, "server", dict)), adopted=False, extensions=[])
        except Problem as problem:
            if problem.code == "name_taken":
                # Another caller got in between the look-up and the create.
                if existing := find_existing(request):
                    return existing
                problem.kind = ErrorKind.UNAVAILABLE
            elif isinstance(problem, api.Unreadable):
                problem.kind = ErrorKind.OUTCOME_UNKNOWN
            raise

    @exported
    def get(self, machine: MachineRef) -> Machine | None:
        return claim(machine)

    @exported
    def list(self, request: ListRequest) -> list[Machine]:
        wanted = owned_by(request.cluster)
        if request.pool is not None:
            wanted["geass-pool"] = request.pool
        query = [("label", f"{key}={value}") for key, value in wanted.items()]
        machines = map(to_machine, api.every("/servers", "servers", query))
        return [machine for machine in machines if carries(machine, wanted)]

    @exported
    def delete(self, machine: MachineRef) -> Deletion:
        found = claim(machine)
        if found is None:
            return Deletion.NOT_FOUND
        if found.state != State.TERMINATING:
            api.send_optional("DELETE", f"/servers/{api.segment(found.id)}")
        # It bills until it has vanished, so the caller must ask again.
        return Deletion.IN_PROGRESS


def new_server(request: CreateRequest) -> Json:
    server: Json = {
        "name": request.name,
        "region": request.region,
        "plan": request.size,
        "image": request.image or DEFAULT_IMAGE,
        "labels": dict(request.labels),
        "user_data": request.user_data,
    }
    if disk_gb := dict(request.settings).get("diskGb"):
        server["disk_gb"] = int(disk_gb)
    return server


def owned_by(cluster: str) -> dict[str, str]:
    return {"geass-managed": "true", "geass-cluster": cluster}


def carries(machine: Machine, labels: dict[str, str]) -> bool:
    return labels.items() <= dict(machine.labels).items()


def claim(wanted: MachineRef) -> Machine | None:
    """The machine, if it exists. Somebody else's is an error."""
    # This cloud's ids are numbers, so anything else names no machine.
    if not wanted.id.isdecimal():
        return None
    reply = api.send_optional("GET", f"/servers/{api.segment(wanted.id)}")
    if reply is None:
        return None
    machine = to_machine(member(reply, "server", dict))
    if not carries(machine, owned_by(wanted.cluster)):
        message = f"machine {wanted.id} does not carry the labels of cluster {wanted.cluster}"
        raise Problem(ErrorKind.CONFLICT, message)
    return machine


def find_existing(request: CreateRequest) -> Created | None:
    named = api.every("/servers", "servers", [("name", request.name)])
    if not named:
        return None
    machine = to_machine(named[0])
    if not carries(machine, {**owned_by(request.cluster), "geass-node": request.name}):
        message = f"the name {request.name} is taken by machine {machine.id}; choose another name"
        raise Problem(ErrorKind.CONFLICT, message)
    adopted = not carries(machine, {"geass-attempt": dict(request.labels)["geass-attempt"]})
    if adopted and machine.state == State.TERMINATING:
        message = f"an earlier machine named {request.name} is still being deleted"
        raise Problem(ErrorKind.UNAVAILABLE, message, retry_after_ms=5000)
    return Created(machine, adopted, extensions=[])
