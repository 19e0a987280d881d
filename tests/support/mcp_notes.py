"""An MCP server written with the official SDK, in either of its major versions. As a program it speaks stdio."""

import os
from pathlib import Path

from mcp import types

try:
    from mcp.server.mcpserver import Image
    from mcp.server.mcpserver import MCPServer as Server
except ImportError:
    from mcp.server.fastmcp import FastMCP as Server
    from mcp.server.fastmcp import Image

READ_ONLY = types.ToolAnnotations.model_validate({"readOnlyHint": True})


def notes_server(notes, only_reads=False):
    server = Server("notes", log_level="CRITICAL")

    @server.tool(annotations=READ_ONLY)
    def list_notes() -> dict[str, list[str]]:
        """Lists the notes."""
        return {"notes": notes}

    if only_reads:
        return server

    @server.tool()
    def add_note(text: str) -> str:
        """Adds a note."""
        notes.append(text)
        if file := os.environ.get("NOTES_FILE"):
            with Path(file).open("a") as stream:
                stream.write(f"{text}\n")
        return f"There are {len(notes)} notes."

    @server.tool()
    def picture(size: int):
        """Draws so many bytes."""
        return Image(data=b"\x89PNG" + bytes(size), format="png")

    return server


if __name__ == "__main__":
    notes_server([]).run()
