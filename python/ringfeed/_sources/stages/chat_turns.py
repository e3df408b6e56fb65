"""Finds the assistant's turns in the text that a chat template makes of a conversation.

A turn is what the model must write: from the end of the generation prompt through the token that ends the turn.
"""

import datetime
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ringfeed._errors import ArgumentError

Message = dict[str, Any]
Span = tuple[int, int]

_OPEN, _CLOSE = "\ufdd0", "\ufdd1"  # Unicode keeps these out of texts
_TAG = re.compile(r"(\{%[-+]?)\s*(end)?generation\s*([-+]?%\})")
_WAY_OUT = "pass a chat_template= with {% generation %} and {% endgeneration %} around what the assistant writes"
_LONGEST_PREFILL = 64  # what a generation prompt has beyond the header, such as "<think>"
_SAMPLE = [
    {"role": "user", "content": "First question"},
    {"role": "assistant", "content": "First answer"},
    {"role": "user", "content": "Second question"},
    {"role": "assistant", "content": "Second answer"},
]


class Template:
    """A chat template with the values of its variables."""

    def __init__(self, tokenizer: Any, text: str, variables: Mapping[str, Any], date: datetime.date | None) -> None:
        self._tokenizer, self.text, self._date = tokenizer, text, date
        self._variables = {**tokenizer.special_tokens_map, **variables}
        self._writes_calls = "tool_calls" in text

    def _format_date(self, form: str) -> str:
        if self._date is None:
            raise ArgumentError(
                "tokenize_chat: the template writes today's date, so a run could not be repeated or resumed on another "
                "day; pass one, as in date=datetime.date(2025, 1, 1)"
            )
        return self._date.strftime(form)

    def render(self, messages: list[Message], tools: Any, *, prompt: bool = False, text: str | None = None) -> str:
        if not self._writes_calls and any(message.get("tool_calls") for message in messages):
            raise ValueError("a message has tool_calls, which this chat template would leave out")
        rendered: str = self._tokenizer.apply_chat_template(
            messages,
            tools=tools,
            chat_template=text or self.text,
            add_generation_prompt=prompt,
            tokenize=False,
            strftime_now=self._format_date,
            **self._variables,
        )
        return rendered


def _leading_token(text: str, special: Iterable[str]) -> str:
    """The special token that the text begins with, and any white space before it; or else nothing."""
    rest = text.lstrip()
    token = max((token for token in special if rest.startswith(token)), key=len, default="")
    return text[: len(text) - len(rest) + len(token)] if token else ""


class Turns:
    def __init__(self, template: Template) -> None:
        self._template = template

    def find(self, messages: list[Message], tools: Any) -> tuple[str, list[Span]]:
        """The conversation's text, and the assistant's turns in it."""
        raise NotImplementedError


class TaggedTurns(Turns):
    """The template's generation tags say where they are. An end-of-turn token just after the tags counts too."""

    def __init__(self, template: Template, special: list[str]) -> None:
        super().__init__(template)
        self._marked = _TAG.sub(self._marker, template.text)
        self._closing = ""
        text, spans = self.find(_SAMPLE, None)
        if spans and not text[: spans[-1][1]].rstrip().endswith(tuple(special)):
            self._closing = _leading_token(text[spans[-1][1] :], special)

    @staticmethod
    def _marker(tag: re.Match[str]) -> str:
        """Blocks stand where the tag did, since they take away the same white space."""
        return f"{tag[1]} if true %}}{_CLOSE if tag[2] else _OPEN}{{% endif {tag[3]}"

    def find(self, messages: list[Message], tools: Any) -> tuple[str, list[Span]]:
        text = self._template.render(messages, tools)
        marked = self._template.render(messages, tools, text=self._marked)
        if marked.replace(_OPEN, "").replace(_CLOSE, "") != text:
            raise ValueError("the template works on the text of its generation blocks, so they cannot be found")
        spans = []
        for number, turn in enumerate(re.finditer(f"{_OPEN}[^{_CLOSE}]*{_CLOSE}", marked)):
            start, end = turn.start() - 2 * number, turn.end() - 2 * number - 2
            spans.append((start, end + len(self._closing) if text.startswith(self._closing, end) else end))
        return text, spans


class UntaggedTurns(Turns):
    """Each turn is found by rendering the conversation up to it, and then through it.

    Some templates write earlier turns otherwise than the last, as by leaving out their reasoning. For those, a sample
    conversation shows which text opens a turn and which closes it.
    """

    def __init__(self, template: Template, special: list[str]) -> None:
        super().__init__(template)
        pattern = "(.*)".join(["", *(message["content"] for message in _SAMPLE), ""])
        parts = re.fullmatch(pattern, template.render(_SAMPLE, None), re.DOTALL)
        if not parts:
            raise ValueError("it does not write each message once, in order")
        _, before, after, _, after_last = parts.groups()
        bare, prompted = (
            template.render(_SAMPLE[:1], None, prompt=prompt).rpartition(_SAMPLE[0]["content"])[2]
            for prompt in (False, True)
        )
        self._learn_opening(before, bare, prompted)
        self._learn_closings(after, after_last, special, may_prompt_always=prompted == bare)

    def _learn_opening(self, before: str, bare: str, prompted: str) -> None:
        """What follows a question: up to its answer, at the conversation's end, and with the generation prompt."""
        if prompted == bare:  # it has no generation prompt, so all of that is the header
            self._opening = before.rstrip(" ")
            self._header = self._opening.removeprefix(os.path.commonprefix([bare, self._opening]))
        else:
            shared = os.path.commonprefix([prompted, before])
            self._opening, self._header = re.sub(r"<[^<>]*\Z", "", shared), ""  # <think> and </think> begin alike
            if len(self._opening) <= len(os.path.commonprefix([bare, before])):
                raise ValueError("its generation prompt is not how it begins the assistant's turns")

    def _learn_closings(self, after: str, after_last: str, special: list[str], may_prompt_always: bool) -> None:
        """`after` stands between an answer and the next question, and `after_last` ends the conversation."""
        shared = os.path.commonprefix([after, after_last])
        ends = [after_last.index(token) + len(token) for token in special if token in after_last]
        last = after_last[: min(ends)] if ends else after_last.rstrip() or after_last
        while not may_prompt_always and (more := _leading_token(shared[len(last) :], special)) in special:
            last += more  # one token may end the answer, and the next the turn
        earlier = last if after.startswith(last) else _leading_token(after, special)
        if not earlier:
            words = re.match(r"\s*\S+(?=\s)|\s*", shared)
            earlier = words[0] if words else ""
        if not last or not earlier:
            raise ValueError("it does not end each of the assistant's turns, so the model could not learn to stop")
        self._closings, self._tail = (earlier, last), after_last.removeprefix(last)

    def _start(self, text: str, messages: list[Message], at: int, tools: Any) -> int:
        if at == 0:  # transformers renders no empty conversation
            marked = self._template.render([{**messages[0], "content": _OPEN}, *messages[1:]], tools)
            return marked.index(_OPEN) if _OPEN in marked and text.startswith(marked.partition(_OPEN)[0]) else -1
        prompt = self._template.render(messages[:at], tools, prompt=True)
        if text.startswith(prompt + self._header):
            return len(prompt + self._header)
        if self._header:
            prompt = prompt.removesuffix(self._tail)
            count = prompt.count(self._opening) + (not prompt.endswith(self._opening))
        elif self._opening in prompt[-len(self._opening) - _LONGEST_PREFILL :]:
            count = prompt.count(self._opening)
        else:
            return -1
        pieces = text.split(self._opening, count)
        return len(text) - len(pieces[-1]) if self._opening and len(pieces) > count else -1

    def _end(self, text: str, messages: list[Message], at: int, tools: Any, start: int) -> int:
        through = text if at == len(messages) - 1 else self._template.render(messages[: at + 1], tools)
        through = through.removesuffix(self._tail)
        if text.startswith(through):
            return len(through)
        content = messages[at]["content"]
        if isinstance(content, str) and any(closing in content.strip() for closing in self._closings):
            start = text.find(content.strip(), start)
            if start < 0:
                return -1
            start += len(content.strip())
        found = [(text.find(closing, start), len(closing)) for closing in self._closings]
        return min((place + length for place, length in found if place >= 0), default=-1)

    def find(self, messages: list[Message], tools: Any) -> tuple[str, list[Span]]:
        text = self._template.render(messages, tools)
        spans: list[Span] = []
        for at, message in enumerate(messages):
            if message["role"] == "assistant":
                start = self._start(text, messages, at, tools)
                end = self._end(text, messages, at, tools, start) if start >= 0 else -1
                if not (spans[-1][1] if spans else 0) <= start < end:
                    raise ValueError(f"message {at} cannot be found in what the template wrote; {_WAY_OUT}")
                spans.append((start, end))
        return text, spans


def turns_of(template: Template, special: list[str]) -> tuple[Turns, object]:
    """How to find them for this template, and what that gives for a sample conversation."""
    try:
        turns = (TaggedTurns if _TAG.search(template.text) else UntaggedTurns)(template, special)
        text, spans = turns.find(_SAMPLE, None)
        learnt = " ".join(text[start:end] for start, end in spans)
        if _SAMPLE[-1]["content"] not in learnt or any(each["content"] in learnt for each in _SAMPLE[::2]):
            raise ValueError(f"a sample conversation would have the labels {learnt!r}")
    except ArgumentError:
        raise
    except Exception as error:
        cause = str(error).removesuffix(f"; {_WAY_OUT}")
        message = f"tokenize_chat: the assistant's turns cannot be told in this template, since {cause}; {_WAY_OUT}"
        raise ArgumentError(message) from error
    return turns, (text, spans)
