"""tokenize_chat gives the template's own tokens, and labels just the assistant's turns."""

import datetime
import itertools
import json
import pickle
from pathlib import Path

import datasets
import pyarrow as pa
import pytest
import tokenizers
import torch
import transformers
from pyarrow import parquet
from tokenizer_files import SMOL, hub_file, small_tokenizer

import ringfeed
import ringfeed.torch

SPECIAL = ["<s>", "</s>", "<|start|>", "<|end|>", "<|call|>", "<|user|>", "<|assistant|>"]


def chat(*lines):
    roles = {"s": "system", "u": "user", "a": "assistant", "t": "tool"}
    return [{"role": roles[line[0]], "content": line[3:]} for line in lines]


CHATS = [
    chat("u: Hi", "a: Hello!"),
    chat("s: Be brief.", "u: 2+2?", "a: 4", "u: Say 4", "a: 4", "u: Thanks"),
    chat("u: Weather?", "a: I will look.", "t: 9 degrees", "a: It is 9 \u2103 in \u5317\u4eac \U0001f600"),
    chat("u: Say: assistant\nyes", "a: assistant\nyes", "a: Two lines\n\nand more"),
]


def source_of(chats, **columns):
    return ringfeed.from_arrow(pa.table({"messages": chats, **columns}))


def rows_of(source, **options):
    batches = ringfeed.DataLoader(source, 3, **options)
    pairs = (pair for batch in batches for pair in zip(batch["tokens"], batch["labels"], strict=True))
    return [(tokens.tolist(), labels.tolist()) for tokens, labels in pairs]


@pytest.fixture(scope="module")
def smol():
    config = json.loads(Path(hub_file(SMOL, "tokenizer_config.json")).read_text())
    return transformers.PreTrainedTokenizerFast(
        tokenizer_file=hub_file(SMOL, "tokenizer.json"), chat_template=config["chat_template"]
    )


@pytest.fixture(scope="module")
def small():
    tokenizer = small_tokenizer([message["content"] for each in CHATS for message in each], SPECIAL)
    adding = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.post_processor = tokenizers.processors.Sequence([tokenizers.processors.ByteLevel(), adding])
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def chatml_by_hand(tokenizer, messages):
    """SmolLM2's format, a piece at a time and with no template."""
    if messages[0]["role"] != "system":
        messages = chat("s: You are a helpful AI assistant named SmolLM, trained by Hugging Face") + messages
    tokens, labels = [], []
    for message in messages:
        pieces = f"<|im_start|>{message['role']}\n", f"{message['content']}<|im_end|>", "\n"
        for piece, learnt in zip(pieces, (False, message["role"] == "assistant", False), strict=True):
            ids = tokenizer.encode(piece, add_special_tokens=False)
            tokens += ids
            labels += ids if learnt else [-100] * len(ids)
    return tokens, labels


def test_a_real_models_labels_are_those_worked_out_by_hand_from_any_format(smol, tmp_path):
    expected = [chatml_by_hand(smol, messages) for messages in CHATS]
    assert [tokens for tokens, _ in expected] == smol.apply_chat_template(CHATS, return_dict=True)["input_ids"]
    records = [{"messages": messages} for messages in CHATS]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    parquet.write_table(pa.Table.from_pylist(records), tmp_path / "a.parquet")
    for data in ringfeed.open(tmp_path / "a.jsonl"), ringfeed.open(tmp_path / "a.parquet"):
        assert rows_of(data.tokenize_chat(smol), num_workers=2) == expected
    assert rows_of(ringfeed.tokenize_chat(datasets.Dataset.from_list(records), smol)) == expected


def each(body, before="", after=""):
    return f"{before}{{% for m in messages %}}{body}{{% endfor %}}{after}"


def if_prompt(text, otherwise=""):
    return f"{{% if add_generation_prompt %}}{text}{{% else %}}{otherwise}{{% endif %}}"


def if_assistant(text, otherwise):
    return f"{{% if m.role == 'assistant' %}}{text}{{% else %}}{otherwise}{{% endif %}}"


NL = "{{ '\\n' }}"
HEADER, PROMPT = "<|start|>{{ m.role }}" + NL, "<|start|>assistant" + NL
TURN = HEADER + "{{ m.content }}<|end|>" + NL
PLAIN = each(TURN, "{{ bos_token }}", if_prompt(PROMPT))

# Each has the habit of some model's template, and the form of what is to be learnt of an answer.
TEMPLATES = {
    "a header and an end": (PLAIN, "{}<|end|>"),
    "no generation prompt": (each(TURN), "{}<|end|>"),
    "always a generation prompt": (each(TURN, after=PROMPT), "{}<|end|>"),
    "an eos after the last turn": (each(TURN, after=if_prompt(PROMPT, "{{ eos_token }}")), "{}<|end|>"),
    "a prompt that begins the reasoning": (each(TURN, after=if_prompt(PROMPT + "<think>")), "{}<|end|>"),
    "two tokens that end a turn": (
        each(HEADER + "{{ m.content }}<|call|><|end|>", after=if_prompt(PROMPT)),
        "{}<|call|><|end|>",
    ),
    "a prompt and a turn that begin alike": (
        each(HEADER + if_assistant("</think>", "") + "{{ m.content }}<|end|>", after=if_prompt(PROMPT + "<think>")),
        "</think>{}<|end|>",
    ),
    "the header ends the question": (
        each(if_assistant(" {{ m.content }} </s>", "<s>[INST] {{ m.content }} [/INST]")),
        " {} </s>",
    ),
    "a note on the last question": (
        each(
            HEADER
            + "{% if m.role == 'user' and messages[loop.index:] | selectattr('role', 'eq', 'user') | list == [] %}"
            "Note. {% endif %}{{ m.content }}<|end|>",
            after=if_prompt(PROMPT),
        ),
        "{}<|end|>",
    ),
    "an end that is no special token": (
        each("[{{ m.role }}]" + NL + "{{ m.content }}\t[done]" + NL, after=if_prompt("[assistant]" + NL)),
        "{}\t[done]",
    ),
    "tags": (
        each(HEADER + if_assistant("{% generation %}{{ m.content }}<|end|>{% endgeneration %}", "{{ m.content }}")),
        "{}<|end|>",
    ),
    "tags that leave out the end": (
        each(
            HEADER
            + if_assistant("\n  {%- generation -%}\n {{ m.content }}\n {%- endgeneration -%}\n", "{{ m.content }}")
            + "<|end|>"
        ),
        "{}<|end|>",
    ),
}


def learnt(tokenizer, tokens, labels):
    """The text of each run of labels."""
    assert all(label in (token, -100) for token, label in zip(tokens, labels, strict=True))
    runs = itertools.groupby(labels, lambda label: label != -100)
    return [tokenizer.decode(list(run), clean_up_tokenization_spaces=False) for wanted, run in runs if wanted]


def learnt_from(tokenizer, template, messages):
    [(tokens, labels)] = rows_of(source_of([messages]).tokenize_chat(tokenizer, chat_template=template))
    return learnt(tokenizer, tokens, labels)


@pytest.mark.parametrize("habit", TEMPLATES)
def test_the_labels_are_the_answers_and_their_ends(habit, small):
    template, form = TEMPLATES[habit]
    chats = CHATS[:3] if habit == "the header ends the question" else CHATS  # there, two answers in a row are one run
    source = source_of(chats).tokenize_chat(small, chat_template=template)
    for messages, (tokens, labels) in zip(chats, rows_of(pickle.loads(pickle.dumps(source))), strict=True):
        assert tokens == small.apply_chat_template(messages, chat_template=template, return_dict=True)["input_ids"]
        assert learnt(small, tokens, labels) == [
            form.format(m["content"]) for m in messages if m["role"] == "assistant"
        ]


def test_earlier_turns_may_lose_their_reasoning(small):
    body = HEADER + "{{ m.content if loop.last else m.content.split('</think>')[-1] }}<|end|>"
    messages = chat("u: " + "<|start|>assistant\nA?", "a: <think>hm</think>One", "u: B?", "a: <think>so</think>Two")
    expected = ["One<|end|>", "<think>so</think>Two<|end|>"]
    assert learnt_from(small, each(body, after=if_prompt(PROMPT)), messages) == expected


def test_the_last_turn_may_have_an_end_of_its_own(small):
    body = HEADER + "{{ m.content }}{{ '</s>' if loop.last and m.role == 'assistant' else '<|end|>' }}"
    messages = chat("u: A?", "a: Write <|end|> there", "u: B?", "a: Two")
    assert learnt_from(small, each(body, after=if_prompt(PROMPT)), messages) == [
        "Write <|end|> there<|end|>",
        "Two</s>",
    ]


def test_the_assistant_may_speak_first_or_say_nothing(small):
    assert learnt_from(small, PLAIN, chat("a: Welcome", "u: Hi", "a: ")) == ["Welcome<|end|>", "<|end|>"]


def test_tool_calls_are_learnt_and_tools_and_their_results_are_not(small):
    calling = "{% if 'tool_calls' in m %}{{ m.tool_calls[0].function | tojson }}<|call|>{% else %}"
    body = HEADER + calling + "{{ m.content }}<|end|>{% endif %}" + NL
    template = each(body, "{% if tools %}Tools: {{ tools | tojson }}{% endif %}", if_prompt(PROMPT))
    function = {"name": "weather", "arguments": {"city": "Oslo"}}
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": function}]}
    chats = [[*chat("u: Weather?"), call, *chat("t: 9", "a: Cold")], CHATS[0]]
    tools = [[{"name": "weather"}], None]
    for column in tools, [json.dumps(tools[0]), None]:
        rows = rows_of(source_of(chats, tools=column).tokenize_chat(small, chat_template=template))
        texts = [small.apply_chat_template(m, t, chat_template=template, tokenize=False) for m, t in zip(chats, tools)]  # noqa: B905
        assert [small.decode(tokens) for tokens, _ in rows] == texts and texts[0].startswith("Tools")
        assert [learnt(small, *row) for row in rows] == [
            [json.dumps(function) + "<|call|>", "Cold<|end|>"],
            ["Hello!<|end|>"],
        ]


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "no chat template"),
        (each(if_assistant("", TURN)), "does not write each message"),
        (each("<|{{ m.role }}|>{{ m.content }}", after=if_prompt("<|assistant|>")), "could not learn to stop"),
        (each(TURN, after=if_prompt("Answer:")), "generation prompt is not how"),
        (each("{% generation %}" + TURN + "{% endgeneration %}"), "would have the labels"),
        ("{{ raise_exception('only images') }}", "only images"),
        ("{{ strftime_now('%Y') }}" + PLAIN, "date="),
    ],
)
def test_a_template_that_cannot_be_followed_is_an_error_when_the_stage_is_built(template, cause, small):
    with pytest.raises(ringfeed.ArgumentError, match=f"^tokenize_chat: .*{cause}"):
        source_of(CHATS).tokenize_chat(small, chat_template=template)


def test_a_tokenizer_with_no_template_of_its_own_kind_is_refused(small):
    with pytest.raises(TypeError, match="tokenize_chat: expected a fast tokenizer of transformers"):
        source_of(CHATS).tokenize_chat(small.backend_tokenizer, chat_template=PLAIN)


def test_a_field_of_plain_text_is_refused(small):
    with pytest.raises(ringfeed.ArgumentError, match="tokenize_chat: `messages` holds plain text"):
        source_of(["Hi"]).tokenize_chat(small, chat_template=PLAIN)


def test_the_template_gets_the_variables_and_the_date(small):
    template = "{{ strftime_now('%Y') }} {{ mood }}" + PLAIN
    options = {"chat_template": template, "variables": {"mood": "calm"}, "date": datetime.date(1999, 1, 1)}
    assert small.decode(source_of(CHATS).tokenize_chat(small, **options)[0]["tokens"]).startswith("1999 calm<s>")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (chat("u: Hi"), "nothing to learn"),
        ([], "nothing to learn"),
        ([{"from": "gpt", "value": "Hi"}], 'must have a "role"'),
        ([*chat("u: Hi"), {"role": "assistant", "content": None}], 'and a "content"'),
        ([*chat("u: Hi"), {"role": "assistant", "tool_calls": [{"name": "f"}]}], "would leave out"),
        (None, "`messages` is null"),
    ],
)
def test_a_bad_conversation_is_an_error_or_is_skipped_alone(bad, message, small, tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(json.dumps({"messages": m}) + "\n" for m in (CHATS[0], bad, CHATS[0])))
    source = ringfeed.open(tmp_path / "a.jsonl").tokenize_chat(small, chat_template=PLAIN)
    with pytest.raises((ValueError, ringfeed.SampleError), match=message):
        rows_of(source)
    assert [learnt(small, *row) for row in rows_of(source, on_error="skip")] == [["Hello!<|end|>"]] * 2


def test_a_resume_under_another_template_is_refused(small):
    def loader(template):
        return ringfeed.DataLoader(source_of(CHATS).tokenize_chat(small, chat_template=template), 3)

    first, same, other = loader(PLAIN), loader(PLAIN), loader("{% if tools %}!{% endif %}" + PLAIN)
    next(iter(first))
    same.load_state_dict(first.state_dict())
    assert [len(batch["tokens"]) for batch in same] == [1]
    with pytest.raises(ringfeed.StateError):
        other.load_state_dict(first.state_dict())
        next(iter(other))


def test_a_transform_may_make_the_messages(small):
    def messages(sample):
        roles = {"human": "user", "gpt": "assistant"}
        return {"messages": [{"role": roles[turn["from"]], "content": turn["value"]} for turn in sample["turns"]]}

    turns = [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello!"}]
    source = ringfeed.from_arrow(pa.table({"turns": [turns, turns * 2]})).transform(messages)
    rows = rows_of(source.tokenize_chat(small, chat_template=PLAIN), num_workers=1)
    assert [learnt(small, *row) for row in rows] == [["Hello!<|end|>"], ["Hello!<|end|>"] * 2]


def test_packing_adds_no_label(smol):
    rows = source_of(CHATS * 5).tokenize_chat(smol).pack_sequences(128, cut="never")
    labels = torch.cat([batch["labels"] for batch in ringfeed.torch.DataLoader(rows, 4, shuffle=True, seed=0)])
    expected = [label for messages in CHATS * 5 for label in chatml_by_hand(smol, messages)[1] if label != -100]
    assert sorted(labels[labels != -100].tolist()) == sorted(expected)
