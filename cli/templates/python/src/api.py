"""What all of the cloud's calls share: requests, errors and pages."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar
from urllib.parse import quote, urlencode

from componentize_py_types import Err
from wit_world.imports import host
from wit_world.imports.types import ErrorKind

BASE_URL = "https://api.cloud.example/v1"

KIND_BY_CODE = {"server_limit": ErrorKind.QUOTA, "out_of_stock": ErrorKind.CAPACITY}
KIND_BY_STATUS = {401: ErrorKind.CREDENTIALS, 403: ErrorKind.PERMISSION, 429: ErrorKind.THROTTLED}

Json = dict[str, object]
Query = Sequence[tuple[str, str]]
T = TypeVar("T")


@dataclass
class Problem(Exception):
    """Why a call failed. `code` is set only from the cloud's own error."""

    kind: ErrorKind
    message: str
    retry_after_ms: int | None = None
    code: str = ""


class Unreadable(Problem):
    def __init__(self, why: str) -> None:
        super().__init__(ErrorKind.UNAVAILABLE, f"the cloud's reply cannot be read: {why}")


def member(parent: object, key: str, kind: type[T]) -> T:
    value = parent.get(key) if isinstance(parent, dict) else None
    if kind is float and isinstance(value, int):
        value = float(value)
    if not isinstance(value, kind):
        raise Unreadable(f"{key} is not of type {kind.__name__}")
    return value


def optional(parent: Json, key: str, kind: type[T]) -> T | None:
    return None if parent.get(key) is None else member(parent, key, kind)


def segment(value: str) -> str:
    """The value as one segment of a path, whatever it holds."""
    return quote(value, safe="")


def send(method: str, path: str, query: Query = (), body: Json | None = None) -> Json:
    """One exchange. The host adds the credentials, and retries reads."""
    url = BASE_URL + path + (f"?{urlencode(query, quote_via=quote)}" if query else "")
    headers = [] if body is None else [("content-type", "application/json")]
    content = b"" if body is None else json.dumps(body).encode()
    try:
        reply = host.send(host.Request(method, url, headers, content))
    except Err as raised:
        failure: host.SendFailure = raised.value
        error = failure.error
        raise Problem(error.kind, error.message, error.retry_after_ms) from None
    if not 200 <= reply.status < 300:
        raise explain(reply)
    return parse(reply)


def parse(reply: host.Response) -> Json:
    try:
        document = json.loads(reply.body.decode())
    except ValueError as error:
        raise Unreadable(str(error)) from None
    if not isinstance(document, dict):
        raise Unreadable("it is not an object")
    return document


def explain(reply: host.Response) -> Problem:
    """Reads {"error": {"code", "message"}}. A reply in any other form may be a gateway's."""
    seconds = dict(reply.headers).get("retry-after", "")
    wait_ms = int(seconds) * 1000 if seconds.isdecimal() and len(seconds) < 10 else None
    kind = KIND_BY_STATUS.get(reply.status)
    try:
        fault = parse(reply).get("error")
        code, message = member(fault, "code", str), member(fault, "message", str)
    except Unreadable:
        return Problem(kind or ErrorKind.UNAVAILABLE, f"status {reply.status}", wait_ms)
    kind = kind or (ErrorKind.INVALID if 400 <= reply.status < 500 else ErrorKind.UNAVAILABLE)
    return Problem(KIND_BY_CODE.get(code, kind), f"{message} ({code})", wait_ms, code)


def send_optional(method: str, path: str) -> Json | None:
    """None where the cloud itself says that there is no such thing."""
    try:
        return send(method, path)
    except Problem as problem:
        if problem.code == "not_found":
            return None
        raise


def every(path: str, key: str, query: Query = ()) -> list[Json]:
    """The items under `key` on every page, or an error; never a part of them."""
    items: list[Json] = []
    seen: set[str] = set()
    reply = send("GET", path, query)
    while True:
        items += member(reply, key, list)
        # Only an explicit null ends the listing.
        if reply.get("next_cursor", "") is None:
            return items
        cursor = member(reply, "next_cursor", str)
        if cursor in seen:
            raise Unreadable("the listing leads back to a page already read")
        seen.add(cursor)
        reply = send("GET", path, [*query, ("cursor", cursor)])
