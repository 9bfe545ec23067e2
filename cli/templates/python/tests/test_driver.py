"""Replies that the simulation never gives. `geass conformance` tests the rest."""

import json
import unittest
from unittest import mock

from componentize_py_types import Err
from wit_world.imports import host
from wit_world.imports.types import Error, ErrorKind, Machine, MachineRef, State

from app import Machines, owned_by


def get(status: int, body: object) -> Machine | ErrorKind | None:
    """What `get` makes of one reply."""
    reply = host.Response(status, [], json.dumps(body).encode())
    with mock.patch.object(host, "send", return_value=reply):
        try:
            return Machines().get(MachineRef("7", "ours", created_at=None, extensions=[]))
        except Err as raised:
            error: Error = raised.value
            return error.kind


def refusal(code: str) -> object:
    return {"error": {"code": code, "message": "words"}}


class Get(unittest.TestCase):
    def test_an_unknown_status_is_pending(self) -> None:
        server = {
            "id": "7",
            "status": "migrating",
            "region": "north1",
            "plan": "small",
            "labels": owned_by("ours"),
            "created": "2026-01-01T00:00:00Z",
        }
        machine = get(200, {"server": server})
        assert isinstance(machine, Machine)
        self.assertEqual(machine.state, State.PENDING)

    def test_only_the_clouds_own_word_says_that_a_machine_is_gone(self) -> None:
        self.assertIsNone(get(404, refusal("not_found")))
        self.assertEqual(get(404, refusal("no_route")), ErrorKind.INVALID)
        self.assertEqual(get(404, "Not Found"), ErrorKind.UNAVAILABLE)

    def test_the_code_decides_the_kind_before_the_status(self) -> None:
        self.assertEqual(get(403, refusal("server_limit")), ErrorKind.QUOTA)
        self.assertEqual(get(403, refusal("forbidden")), ErrorKind.PERMISSION)
