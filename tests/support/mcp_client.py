"""Drives `ascender mcp` with the official client. Its arguments are the binary and the goal's gate."""

import asyncio
import difflib
import os
import sys

from mcp import Client, StdioServerParameters, stdio_client

BINARY, GATE = sys.argv[1:]


def connect(role):
    return Client(stdio_client(StdioServerParameters(command=BINARY, args=["mcp", "--role", role], env=dict(os.environ))))


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    return result.structured_content


async def main():
    async with connect("operator") as operator:
        assert "add_goal" in [tool.name for tool in (await operator.list_tools()).tools]
        added = await call(operator, "add_goal", text="Make add add", gate=[GATE])
        goal = await call(operator, "goal_inspect", id=added["id"])
        assert (goal["text"], goal["gates"][0]["run"]) == ("Make add add", GATE), goal
        missing = await operator.call_tool("run_show", {"id": "r9"})
        assert missing.is_error and missing.structured_content["error"]["code"] == "not_found", missing
    async with connect("broker") as broker:
        lease = await call(broker, "task_lease", agent="python")
        assert lease["goal"] == added["id"] and GATE in lease["brief"], lease
        old = (await call(broker, "task_files", token=lease["token"], paths=["calc.sh"]))["contents"]["calc.sh"]
        new = old.replace("$1 - $2", "$1 + $2")
        patch = "".join(difflib.unified_diff(old.splitlines(True), new.splitlines(True), "calc.sh", "calc.sh"))
        verdict = await call(broker, "task_submit", token=lease["token"], patch=patch, summary="Add")
        assert verdict["status"] == "accepted", verdict


asyncio.run(asyncio.wait_for(main(), 120))
