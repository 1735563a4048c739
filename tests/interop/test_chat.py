"""Conversations become the tokens that apply_chat_template makes of them."""

import os
from datetime import date
from pathlib import Path

import pytest
from transformers import PreTrainedTokenizerFast

from commands import probe, samples_of, write_job, write_lines
from texts import byte_level

TEMPLATES = {
    file.stem: file for file in Path(os.environ.get("LOCKSTEP_TRL", "/none")).rglob("*.jinja")
}
PROMISED = ["smollm2", "llama3", "llama3_1", "llama3_2", "qwen2", "qwen2_5", "qwen3"]
MARKS = [
    "<|im_end|>",
    "<|im_start|>",
    "<|eot_id|>",
    "<|start_header_id|>",
    "<|end_header_id|>",
    "<s>",
]
LENGTH = 4000

pytestmark = pytest.mark.skipif(
    not TEMPLATES, reason="trl, which has the templates, is not at hand"
)


def chat(*contents, system=None):
    messages = [{"role": "system", "content": system}] if system else []
    roles = ("user", "assistant") * len(contents)
    return messages + [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]


CALL = {"type": "function", "function": {"name": "area", "arguments": {"side": 1.5, "unit": "µm"}}}
SCHEMA = {"type": "object", "properties": {"side": {"type": "number"}}, "required": ["side"]}
TOOL = {
    "type": "function",
    "function": {"name": "area", "description": "<a>", "parameters": SCHEMA},
}
LINES = [
    {"messages": chat("Hi", "Hello")},
    {"messages": chat(" 你好 {{ 1 }}\n", "\n naïve 😀 ", system="Be brief.\n")},
    {"messages": chat("One?", "Alpha", "Two?", "Beta")},
    {"messages": chat("One?", "<think>\nHm\n</think>\n\nAlpha", "Two?", "<think>So</think>Beta")},
    {
        "tools": [TOOL],
        "messages": [
            *chat("Area?"),
            {"role": "assistant", "content": "", "tool_calls": [CALL]},
            {"role": "tool", "content": "2.25"},
            {"role": "assistant", "content": "2.25 µm²"},
        ],
    },
]


@pytest.fixture(scope="module")
def tokenizer():
    stages = byte_level(special=MARKS)
    return PreTrainedTokenizerFast(tokenizer_object=stages, bos_token="<s>", eos_token=MARKS[0])


def chat_job(folder, tokenizer, template, lines, **data):
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder / "tokenizer")
    sizes = {"vocab": len(tokenizer), "context": LENGTH, "layers": 1, "heads": 1, "width": 4}
    data |= {
        "format": "jsonl",
        "length": LENGTH,
        "tokenizer": "tokenizer",
        "date": str(date.today()),
    }
    train = write_lines(folder / "chat.jsonl", lines)
    return write_job(folder, model={"type": "gpt2", **sizes}, data={**data, "train": train})


def their_ids(tokenizer, line):
    return tokenizer.apply_chat_template(line["messages"], tools=line.get("tools"))["input_ids"]


def assert_same_tokens(job, tokenizer, lines):
    for row, line in zip(samples_of(job)["inputs"].tolist(), lines, strict=True):
        ids = their_ids(tokenizer, line)
        assert tokenizer.decode(row[: len(ids)]) == tokenizer.decode(ids)
        assert row == ids + [0] * (LENGTH - len(ids))


@pytest.mark.parametrize("name", PROMISED)
def test_samples_are_those_of_apply_chat_template(tmp_path, tokenizer, name):
    job = chat_job(tmp_path, tokenizer, TEMPLATES[name].read_text(), LINES)
    assert_same_tokens(job, tokenizer, LINES)


def test_any_other_template_gives_the_same_tokens_or_is_refused(tmp_path, tokenizer):
    wrong, matched = [], 0
    for name, file in sorted(TEMPLATES.items()):
        job = chat_job(tmp_path, tokenizer, file.read_text(), LINES[:4], train_on="all")
        try:
            assert_same_tokens(job, tokenizer, LINES[:4])
            matched += 1
        except AssertionError as error:
            if "the chat template beside" not in str(error):
                wrong.append(name)
    assert not wrong
    assert matched > len(TEMPLATES) / 3


@pytest.mark.parametrize("name", PROMISED)
@pytest.mark.parametrize(
    ("train_on", "words"), [("assistant", ["Alpha", "Beta"]), ("last", ["Beta"])]
)
def test_only_answers_and_their_ends_have_a_loss(tmp_path, tokenizer, name, train_on, words):
    job = chat_job(tmp_path, tokenizer, TEMPLATES[name].read_text(), LINES[2:3], train_on=train_on)
    targets = samples_of(job)["targets"][0]
    trained = tokenizer.decode(targets[targets >= 0]).replace("<think>\n\n</think>\n\n", "")
    end = "<|eot_id|>" if name.startswith("llama") else "<|im_end|>\n"
    assert trained == "".join(word + end for word in words)


BIG = "{% set a = range(9999) %}{% set s = a | join %}{% set ns = namespace(a=a) %}"
IN_EVERY_TURN = (
    "{% for i in range(999) %}{% for j in range(999) %}{% STEP %}{% endfor %}{% endfor %}"
)
COSTLY_STEPS = [
    "set b = -1 in a",
    "set b = s[-1]",
    "set b = s[:1]",
    "set b = s | last",
    "set b = [a]",
    "set ns.b = 1",
    "for k in a %}{% break %}{% endfor",
]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template"),
        ("{% include 'other' %}", "include"),
        ("{{ messages | shuffle }}", "shuffle"),
        ("{% for a in range(999) %}{% set b = range(99999) %}{% endfor %}", "too much work"),
        *((BIG + IN_EVERY_TURN.replace("STEP", step), "too much work") for step in COSTLY_STEPS),
        ("{{ raise_exception('Roles must alternate') }}", "Roles must alternate"),
    ],
)
def test_a_template_is_never_guessed(tmp_path, tokenizer, template, message):
    job = chat_job(tmp_path, tokenizer, template, LINES)
    assert message in probe("samples", job, tmp_path / "samples", code=2).stderr
