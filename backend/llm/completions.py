"""Asks a model to continue a prompt that its own chat template wrote, exactly as for its training rows.

A server's chat route may write another prompt: `transformers serve` drops the text beside each earlier call.
"""

from rollbook.backend.core.json_values import as_list, as_object
from rollbook.backend.core.policy import PolicyError
from rollbook.backend.llm import chat_api
from rollbook.backend.llm.chat_template import TemplateRefusal
from rollbook.backend.llm.codec import Reply, Request, renamed
from rollbook.backend.llm.template_rows import Prompts
from rollbook.backend.llm.tokenizer import ModelTokenizer
from rollbook.db.records import Json

PATH = "/completions"
REPLY_TOKENS = 1024
"""Where the user sets no limit. This route's own default is 16."""


def write_request(model: ModelTokenizer, request: Request) -> Json:
    try:
        prompt = Prompts(model, request.messages, request.tools).text(asking=True)
    except TemplateRefusal as refusal:
        raise PolicyError(f"The model's chat template refuses this conversation ({refusal}).") from None
    fields = renamed(request.fields, {"max_completion_tokens": "max_tokens"})
    # The server's tokenizer adds that start again.
    body = {"model": request.model, "prompt": prompt.removeprefix(model.added_start)}
    return body | {"max_tokens": REPLY_TOKENS} | fields


def read_reply(body: Json) -> Reply:
    choices = [as_object(choice) for choice in as_list(body.get("choices"))]
    as_chat = [choice | {"message": {"content": choice["text"]}} for choice in choices if "text" in choice]
    return chat_api.read_reply(body | {"choices": as_chat})
