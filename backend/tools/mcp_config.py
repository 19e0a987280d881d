"""Reads the file in which MCP clients list their servers."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from rollbook.backend.system.keeper import ATTEMPT_DIR
from rollbook.backend.system.reading.text import whole_text
from rollbook.backend.tools.mcp_secrets import secrets_in, secrets_in_arguments
from rollbook.db.errors import RollbookError
from rollbook.db.jsontext import as_written
from rollbook.db.records import Json

LARGEST_CONFIG = 2**20
FOLDER_VARIABLE = f"${{{ATTEMPT_DIR}}}"
_EXAMPLE = '{"mcpServers": {"NAME": {"command": "PROGRAM", "args": []}}}'
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}]*?)(?::-((?:[^{}]|\$\{[^{}]*\})*))?\}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_URL_FIELDS = ("url", "serverUrl", "httpUrl")
_HTTP_TYPES = ("http", "streamable-http", "streamable_http", "streamablehttp", "sse")
_COMMON_FIELDS = ("type", "disabled", "enabled", "description")
_EDITORS_FOLDERS = (".vscode", ".cursor")


@dataclass(frozen=True)
class Server:
    """One MCP server. It has either a `command` or a `url`, and both may hold secrets."""

    name: str
    command: str = field(default="", repr=False)
    args: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: str = field(default="", repr=False)
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    legacy_sse: bool = False
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    unused_fields: tuple[str, ...] = ()

    @property
    def uses_folder(self) -> bool:
        texts = (self.command, *self.args, *self.env.values(), self.cwd, self.url, *self.headers.values())
        return any(FOLDER_VARIABLE in text for text in texts)

    def in_folder(self, folder: Path) -> "Server":
        """Returns the server as one attempt starts it."""

        def fill(text: str) -> str:
            return text.replace(FOLDER_VARIABLE, str(folder))

        return replace(
            self,
            command=fill(self.command),
            args=[fill(argument) for argument in self.args],
            env={name: fill(value) for name, value in self.env.items()},
            cwd=fill(self.cwd),
            url=fill(self.url),
            headers={name: fill(value) for name, value in self.headers.items()},
        )


def read_config(path: Path) -> list[Server]:
    """Returns the servers that are not disabled. No error repeats a value, which may be a secret."""
    config = _parse(path)
    sections = (
        [config[key] for key in ("mcpServers", "servers") if key in config]
        if isinstance(config, dict)
        else []
    )
    if len(sections) != 1 or not isinstance(sections[0], dict):
        raise RollbookError(
            f"{path} must name its MCP servers under either 'mcpServers' or 'servers'. Write it like {_EXAMPLE}"
        )
    entries = [_Entry(path, name, fields) for name, fields in sections[0].items()]
    servers = [entry.server() for entry in entries if not entry.is_disabled()]
    if not servers:
        raise RollbookError(f"{path} has no MCP server that is enabled. Write it like {_EXAMPLE}")
    return servers


def is_legacy_sse(url: str) -> bool:
    """Says whether the URL ends as those of the older HTTP transport do."""
    return urlsplit(url).path.rstrip("/").endswith("/sse")


def _parse(path: Path) -> Any:
    def blank(found: re.Match[str]) -> str:
        # Spaces take the place of what JSON lacks, so that an error's line and column stay right.
        return found[1] or re.sub(r"[^\n]", " ", found[0])

    def without_twins(pairs: list[tuple[str, Any]]) -> Json:
        seen: Json = {}
        for key, value in pairs:
            if key in seen:
                raise RollbookError(f"{path} has '{key}' twice in one place. Rename or remove one of them.")
            seen[key] = value
        return seen

    text = whole_text(path, limit=LARGEST_CONFIG)
    try:
        return json.loads(
            _TRAILING_COMMA.sub(blank, _COMMENT.sub(blank, text)), object_pairs_hook=without_twins
        )
    except json.JSONDecodeError as error:
        raise RollbookError(
            f"{path}, line {error.lineno}, column {error.colno}: this is not valid JSON ({error.msg}). "
            f"Write it like {_EXAMPLE}"
        ) from None
    except (RecursionError, ValueError):
        raise RollbookError(f"{path} is no config of MCP servers. Write it like {_EXAMPLE}") from None


class _Entry:
    """Checks one server's fields, and fills in their variables."""

    def __init__(self, path: Path, name: str, fields: Any) -> None:
        self._where, self._name = f"{path}, server '{name}'", name
        if not isinstance(fields, dict):
            raise RollbookError(f"{self._where}: this must be an object with a 'command' or a 'url'.")
        self._fields: Json = {key: value for key, value in fields.items() if value is not None}
        folder = path.absolute().parent
        self._folder = folder.parent if folder.name in _EDITORS_FOLDERS else folder
        self._secrets: set[str] = set()

    def is_disabled(self) -> bool:
        for key in ("disabled", "enabled"):
            if not isinstance(self._fields.get(key, False), bool):
                raise self._error(key, "it must be true or false, with no quotes.")
        return bool(self._fields.get("disabled") or not self._fields.get("enabled", True))

    def server(self) -> Server:
        given = [key for key in ("command", *_URL_FIELDS) if self._fields.get(key)]
        if len(given) != 1:
            raise RollbookError(f"{self._where}: give it either a 'command' or a 'url'.")
        kind = as_written(self._fields.get("type", "")).lower()
        if given == ["command"]:
            if kind not in ("", "stdio", "local"):
                raise self._error("type", "a server with a 'command' has the type 'stdio'.")
            server, used = self._stdio_server(), {"command", "args", "env", "cwd"}
        else:
            if kind not in ("", *_HTTP_TYPES):
                raise self._error("type", "a server with a 'url' has the type 'http' or 'sse'.")
            server, used = self._http_server(given[0], kind), {given[0], "headers"}
        unused = [key for key, value in self._fields.items() if value and key not in {*used, *_COMMON_FIELDS}]
        return replace(server, secrets=frozenset(self._secrets), unused_fields=tuple(unused))

    def _stdio_server(self) -> Server:
        if self._fields.get("envFile"):
            raise self._error(
                "envFile", "no such file is read. Export its variables, and name them in 'env'."
            )
        command = self._text("command", self._fields["command"])
        listed = self._fields.get("args", [])
        if not isinstance(listed, list):
            raise self._error("args", 'it must be a list, such as ["--port", "80"].')
        args = [self._text(f"args[{number}]", argument) for number, argument in enumerate(listed)]
        self._secrets |= secrets_in_arguments([*command.split(), *args])
        env = self._table("env")
        if any(not name or "=" in name or "\0" in name for name in env):
            raise self._error("env", 'a name is empty or holds "=". Write it like {"NAME": "VALUE"}.')
        if not command:
            raise self._error("command", "it is empty once its variables are filled in.")
        # A bare name is looked for on the PATH.
        if os.path.dirname(command.split(" ")[0]):
            command = self._path(command)
        cwd = self._path(self._text("cwd", self._fields.get("cwd", ".")))
        return Server(self._name, command=command, args=args, env=env, cwd=cwd)

    def _http_server(self, key: str, kind: str) -> Server:
        url = self._text(key, self._fields[key]).strip()
        try:
            parts = urlsplit(url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise self._error(key, "it must be an http or https URL, such as https://example.com/mcp.")
        self._secrets |= secrets_in(key, url)
        headers = {name: value.strip() for name, value in self._table("headers").items()}
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise self._error(
                    "headers", 'a name is not that of a header. Write it like {"NAME": "VALUE"}.'
                )
            if not (value.isascii() and value.isprintable()):
                raise self._error(f"headers.{name}", "it holds a line break or a character outside ASCII.")
        legacy_sse = kind == "sse" or (not kind and is_legacy_sse(url))
        return Server(self._name, url=url, headers=headers, legacy_sse=legacy_sse)

    def _table(self, key: str) -> dict[str, str]:
        given = self._fields.get(key, {})
        if not isinstance(given, dict):
            raise self._error(key, 'it must be an object, such as {"NAME": "VALUE"}.')
        table = {
            name: self._text(f"{key}.{name}", value) for name, value in given.items() if value is not None
        }
        for name, value in table.items():
            self._secrets |= secrets_in(name, value)
        return table

    def _path(self, text: str) -> str:
        if text.startswith(FOLDER_VARIABLE):
            return text
        return str(self._folder / os.path.expanduser(text))

    def _text(self, key: str, value: Any) -> str:
        if isinstance(value, dict | list) or value is None or "\0" in str(value):
            raise self._error(key, "it must be a text.")
        return _VARIABLE.sub(lambda found: self._variable(key, found[1], found[2]), as_written(value))

    def _variable(self, key: str, name: str, default: str | None) -> str:
        built_in = {
            ATTEMPT_DIR: FOLDER_VARIABLE,
            "workspaceFolder": str(self._folder),
            "userHome": os.path.expanduser("~"),
            "pathSeparator": os.sep,
        }
        if name in built_in:
            return built_in[name]
        if name.startswith("input:"):
            raise self._error(
                key, "only an editor can ask for ${input:…}. Export a variable, and write ${NAME}."
            )
        if not re.fullmatch(r"\w+", name):
            raise self._error(key, "a ${…} in it is no variable. Write ${NAME} or ${NAME:-DEFAULT}.")
        if default is not None and not os.environ.get(name):
            return self._text(key, default)
        if name not in os.environ:
            raise self._error(
                key, f"the variable {name} is not set. Export it, or write ${{{name}:-DEFAULT}}."
            )
        self._secrets |= secrets_in(name, os.environ[name])
        return os.environ[name]

    def _error(self, key: str, problem: str) -> RollbookError:
        return RollbookError(f"{self._where}, field '{key}': {problem}")
