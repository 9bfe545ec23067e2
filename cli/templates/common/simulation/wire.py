"""Requests, refusals, and the strict reading of a JSON body."""

import json
from dataclasses import dataclass, field
from typing import TypeVar

Json = dict[str, object]
T = TypeVar("T")


@dataclass
class Reply:
    """For an answer that needs more than a JSON object and status 200."""

    body: object
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Refusal(Exception):
    status: int
    code: str
    message: str
    headers: dict[str, str] = field(default_factory=dict)


def invalid(message: str) -> Refusal:
    return Refusal(400, "invalid", message)


@dataclass
class Request:
    method: str
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]
    body: bytes

    def allow_query(self, *names: str) -> None:
        if unknown := sorted(self.query.keys() - names):
            raise invalid(f"unknown parameters: {unknown}")

    def parameter(self, name: str) -> str:
        return self.query.get(name, [""])[0]


class Fields:
    """A JSON object whose members are taken one by one, each with its type."""

    def __init__(self, body: bytes) -> None:
        try:
            members = json.loads(body or b"{}")
        except ValueError as error:
            raise invalid(f"the body is not JSON: {error}") from error
        if not isinstance(members, dict):
            raise invalid("the body is not an object")
        self.members: Json = members

    def take(self, name: str, kind: type[T], default: "T | None" = None) -> T:
        value = self.members.pop(name, default)
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            raise invalid(f"{name} must be of type {kind.__name__}")
        return value

    def refuse_the_rest(self) -> None:
        if self.members:
            raise invalid(f"unknown fields: {sorted(self.members)}")
