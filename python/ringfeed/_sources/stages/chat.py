"""Conversations to token ids, and labels that train on the assistant's turns only."""

import bisect
import datetime
import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ringfeed._errors import ArgumentError
from ringfeed._sources.columns import Array
from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.chat_turns import Message, Span, Template, Turns, turns_of
from ringfeed._sources.stages.token_encoders import Tokenizers, copy_of, is_from_transformers
from ringfeed._sources.stages.token_probes import digest_of, examine
from ringfeed._sources.stages.token_stage import TokenStage, check_outputs, dtype_name, text_field, tokenized

_NAME = "tokenize_chat"
_OUTPUTS = ["tokens", "labels"]
IGNORED = -100  # by torch's cross_entropy


def _message(given: Any) -> Message:
    """Arrow gives every message the keys of all, with nulls, and a template may ask only whether a key is there."""
    message = {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else {}
    if "tool_calls" in message:
        message.setdefault("content", "")
    if "role" not in message or "content" not in message:
        raise ValueError(f'a message must have a "role" and a "content", not be {given!r:.100}')
    return message


def _conversation(text: str) -> list[Message]:
    given = json.loads(text)
    if not isinstance(given, list):
        raise ValueError(f"a conversation must be a list of messages, not {given!r:.100}")
    messages = list(map(_message, given))
    if not any(message["role"] == "assistant" for message in messages):
        roles = [message["role"] for message in messages]
        raise ValueError(f'no message has the role "assistant", so there is nothing to learn; the roles are {roles}')
    return messages


def _tools(text: str | None) -> Any:
    tools = json.loads(text) if text else None
    if isinstance(tools, str):  # data sets often store them as text, since their schemas differ
        tools = json.loads(tools)
    return tools or None


class Chat:
    def __init__(self, encoder: Tokenizers, special: set[int], plain: Turns, with_tools: Turns) -> None:
        self._encoder, self._special, self._plain, self._with_tools = encoder, special, plain, with_tools

    def _labelled(self, text: str, spans: list[Span]) -> tuple[Array, Array]:
        """The text is encoded whole, as at inference. A token that is partly in a turn is learnt."""
        encoding = self._encoder.backend.encode(text, add_special_tokens=False)
        tokens = np.array(encoding.ids, np.int64)
        labels = np.full_like(tokens, IGNORED)
        places = range(len(tokens))
        for start, end in spans:
            first = bisect.bisect_right(places, start, key=lambda at: encoding.token_to_chars(at)[1])
            stop = bisect.bisect_left(places, end, key=lambda at: encoding.token_to_chars(at)[0])
            if first < stop and tokens[first] in self._special and encoding.token_to_chars(first)[0] < start:
                first += 1  # the header's last token, which has swallowed white space
            labels[first:stop] = tokens[first:stop]
        return tokens, labels

    def encode(self, conversations: list[str], tools: list[str | None] | None = None) -> Iterator[tuple[Array, Array]]:
        for conversation, offered in zip(conversations, map(_tools, tools or itertools.repeat(None)), strict=False):
            turns = self._with_tools if offered else self._plain
            yield self._labelled(*turns.find(_conversation(conversation), offered))


def _template_text(tokenizer: Any, given: str | None, with_tools: bool) -> str:
    """A tokenizer may have a template of its own for conversations with tools."""
    if given is None and tokenizer.chat_template is None:
        raise ArgumentError(f"{_NAME}: the tokenizer has no chat template; use an instruct model's, or chat_template=")
    try:
        text: str = tokenizer.get_chat_template(given, [] if with_tools else None)
    except ValueError as error:
        raise ArgumentError(f"{_NAME}: {error}") from None
    return text


def tokenize_chat(
    source: S,
    tokenizer: Any,
    *,
    field: str = "messages",
    tools: str | None = None,
    chat_template: str | None = None,
    variables: Mapping[str, Any] | None = None,
    date: datetime.date | None = None,
    dtype: Any = "int64",
) -> S:
    """Replaces the conversation in `field` with `tokens` and `labels`, by a transformers tokenizer's chat template.

        ringfeed.open("chats.jsonl").tokenize_chat(tokenizer).pad({"tokens": tokenizer.pad_token_id, "labels": -100})

    A conversation is a list of messages, each with a "role" and a "content". `labels` has the tokens of the assistant's
    turns, each with its end-of-turn token, and -100 elsewhere. It is not shifted, since transformers' models do that.

    `tools` names the field that lists a conversation's tools; by default "tools", if the source has it. `chat_template`
    replaces the tokenizer's, and `variables` are passed to it. A template that writes today's date needs a `date`.
    """
    source = checked(source)
    if tools is None and any(each.name == "tools" for each in source.fields):
        tools = "tools"
    if not text_field(_NAME, source, field, "field").json:
        raise ArgumentError(
            f"{_NAME}: `{field}` holds plain text, not lists of messages; use tokenize, or if the text is JSON, parse "
            "it in a transform first"
        )
    inputs = [field]
    if tools is not None:
        inputs.append(text_field(_NAME, source, tools, "tools").name)
    check_outputs(_NAME, source, inputs, _OUTPUTS)
    dtype = dtype_name(_NAME, dtype, ("int64", "int32"))

    # A post-processor adds nothing here, and may trim the tokens' offsets.
    encoder = copy_of(tokenizer, post_processor=False) if is_from_transformers(tokenizer) else None
    if encoder is None:
        raise TypeError(
            f"{_NAME}: expected a fast tokenizer of transformers, which has the chat template and tells where each "
            f"token is in the text, not a {type(tokenizer).__name__}"
        )
    added = encoder.backend.get_added_tokens_decoder()
    special = {number: token.content for number, token in added.items() if token.special}
    texts = [_template_text(tokenizer, chat_template, offered) for offered in (False, bool(tools))]
    found = [turns_of(Template(tokenizer, text, variables or {}, date), list(special.values())) for text in texts]

    chat = Chat(encoder, set(special), *(turns for turns, _ in found))
    settings = json.dumps([inputs, texts, variables, date], sort_keys=True, default=str)
    fingerprint = digest_of(examine([encoder]).fingerprint, settings, [sample for _, sample in found])
    return tokenized(source, TokenStage(_NAME, chat.encode, inputs, _OUTPUTS, dtype, fingerprint, least=IGNORED))
