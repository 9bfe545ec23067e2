"""Drives `geass mcp` with the official client. It takes the program and the demo's first line."""

import asyncio
import json
import sys

from mcp import Client, MCPError, StdioServerParameters

PROGRAM, DEMO = sys.argv[1], json.loads(sys.argv[2])


def client(role):
    variables = {"GEASS_URL": DEMO["url"], "GEASS_TOKEN": DEMO["tokens"][role]}
    return Client(StdioServerParameters(command=PROGRAM, args=["mcp"], env=variables))


async def call(session, name, fields=None, fails=False):
    result = await session.call_tool(name, fields)
    assert result.is_error == fails, result
    return result.structured_content["error" if fails else "data"]


async def main():
    async with client("viewer") as viewer:
        tools = (await viewer.list_tools()).tools
        assert [it.name for it in tools if not it.annotations.read_only_hint] == ["identity_revoke"]
        assert [it["name"] for it in await call(viewer, "pools_list")] == ["base", "burst"]
        assert (await call(viewer, "connections_show", {"name": "hetzner"}))["account"] is None
        refusal = ""
        try:
            await viewer.call_tool("pools_delete", {"name": "base"})
        except MCPError as error:
            refusal = str(error)
        assert "has no tool pools_delete" in refusal

    async with client("admin") as admin:
        tools = {it.name: it for it in (await admin.list_tools()).tools}
        assert all(it.description for it in tools.values())
        for name, tool in tools.items():
            if name.endswith(("_delete", "_remove", "_revoke", "_roll", "_update")):
                assert tool.annotations.destructive_hint, name
        assert not tools["pools_create"].annotations.destructive_hint

        pool = {
            "name": "agent",
            "pool": {"max": 0, "machine": {"connection": "hetzner", "size": "cx23"}},
        }
        assert (await call(admin, "pools_create", {**pool, "dryRun": True}))["changes"][0][
            "name"
        ] == "agent"
        assert (await call(admin, "pools_create", pool))["spec"]["size"] == "cx23"
        needed = await call(admin, "pools_delete", {"name": "agent"}, fails=True)
        consent = {"name": "agent", "consent": needed["subject"]["token"], "wait": True}
        assert (await call(admin, "pools_delete", consent))["state"] == "gone"
        sizes = await call(
            admin, "sizes_list", {"connection": "hetzner", "filter": {"minVcpus": 4}, "limit": 2}
        )
        assert len(sizes) == 2 and all(it["vcpus"] >= 4 for it in sizes)


asyncio.run(main())
