"""The tools that a task's agent may call: Python functions and MCP servers."""
