"""A stand-in for the Messages API that caches and bills as Anthropic's documentation says."""

import json

LEAST_TOKENS, LOOKBACK, MOST_BREAKPOINTS = 1024, 20, 4
READ, WRITE = 0.1, 1.25


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class CachingModel:
    """`billed` is in tokens at the price of plain input. `content_of` gives the blocks of a request's reply."""

    def __init__(self, content_of):
        self._content_of, self._cache, self.billed = content_of, set(), 0.0

    def __call__(self, request):
        blocks = [*request.get("tools", []), *_blocks(request.get("system", []))]
        blocks += [
            {"role": said["role"]} | block
            for said in request["messages"]
            for block in _blocks(said["content"])
        ]
        marks = [at for at, block in enumerate(blocks) if "cache_control" in block]
        marks += [len(blocks) - 1] if "cache_control" in request else []
        if len(marks) > MOST_BREAKPOINTS:
            return 400, {"error": {"message": "A maximum of 4 blocks with cache_control may be provided."}}
        prefixes, prefix = [], ""
        for block in blocks:
            prefix += json.dumps({name: value for name, value in block.items() if name != "cache_control"})
            prefixes.append(prefix)
        searched = [prefixes[at] for mark in marks for at in range(max(0, mark - LOOKBACK + 1), mark + 1)]
        read = max((len(each) // 4 for each in searched if each in self._cache), default=0)
        cacheable = [prefixes[mark] for mark in marks if len(prefixes[mark]) // 4 >= LEAST_TOKENS]
        written = max(max((len(each) // 4 for each in cacheable), default=0) - read, 0)
        self._cache.update(cacheable)
        fresh = len(prefix) // 4 - read - written
        self.billed += fresh + READ * read + WRITE * written
        content = self._content_of(request)
        usage = {
            "input_tokens": fresh,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
        }
        stop = "tool_use" if content[-1]["type"] == "tool_use" else "end_turn"
        return {
            "role": "assistant",
            "content": content,
            "stop_reason": stop,
            "usage": usage | {"output_tokens": 20},
        }


TOOLS = '''
def read_page(number: int) -> str:
    """Returns one page of the report."""
    return f"Page {number}. " + "The quarter went as planned, and costs stayed level. " * 30
'''


def reading(steps, calls_a_turn=1):
    """Reads pages until it has taken so many steps, the last of which is its answer."""

    def content_of(request):
        done = sum(said["role"] == "assistant" for said in request["messages"]) * calls_a_turn
        if done >= steps - 1:
            return [{"type": "text", "text": "7"}]
        pages = range(done, done + calls_a_turn)
        return [
            {"type": "tool_use", "id": f"c{n}", "name": "read_page", "input": {"number": n}} for n in pages
        ]

    return content_of
