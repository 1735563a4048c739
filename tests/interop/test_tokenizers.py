"""Token ids are those of Hugging Face's tokenizers."""

import json
import random

import pytest
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers

from commands import from_hub, probe, samples_of, write_job
from texts import TOKENIZERS, varied_lines


def assert_same_ids(file):
    lines = varied_lines()
    theirs = Tokenizer.from_file(str(file)).encode_batch(lines)
    ours = probe("encode", file, input="\n".join(map(json.dumps, lines))).stdout.splitlines()
    pairs = zip(lines, ours, theirs, strict=True)
    wrong = [(line, own, other.ids) for line, own, other in pairs if json.loads(own) != other.ids]
    assert not wrong, f"{len(wrong)} differ, such as {min(wrong, key=lambda one: len(one[0]))!a}"


@pytest.mark.parametrize("name", TOKENIZERS)
def test_each_kind_gives_the_same_ids(tmp_path, name):
    TOKENIZERS[name]().save(str(tmp_path / "tokenizer.json"))
    assert_same_ids(tmp_path / "tokenizer.json")


@pytest.mark.parametrize(
    "name",
    [
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-multilingual-cased",
    ],
)
def test_a_published_tokenizer_gives_the_same_ids(name):
    assert_same_ids(from_hub(name, "tokenizer.json") / "tokenizer.json")


def assert_same_ids_of_a_book(tmp_path, tokenizer, text):
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "book.txt").write_text("Once " + text)
    job = write_job(
        tmp_path,
        model={"type": "gpt2", "vocab": 10**5, "context": 50, "layers": 1, "heads": 1, "width": 4},
        data={"format": "text", "train": "book.txt", "tokenizer": "tokenizer.json"},
    )
    ours = samples_of(job)["inputs"].flatten().tolist()
    theirs = tokenizer.encode("Once " + text, add_special_tokens=False).ids
    assert len(theirs) - len(ours) <= 50
    assert ours == theirs[: len(ours)]


@pytest.mark.parametrize("name", TOKENIZERS)
def test_a_long_text_has_the_ids_of_one_piece(tmp_path, name):
    text = "\n".join(varied_lines()).replace("\r", "")
    assert_same_ids_of_a_book(tmp_path, TOKENIZERS[name](), text)


def test_a_long_text_is_not_cut_inside_a_merge_of_words(tmp_path):
    tokens = ["▁", *"Oncexy", "▁x", "▁y", "▁x▁y"]
    merges = [("▁", "x"), ("▁", "y"), ("▁x", "▁y")]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, merges))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(split=False)
    text = " ".join(random.Random(0).choices(["x y", "c"], [3, 1], k=300_000))
    assert_same_ids_of_a_book(tmp_path, tokenizer, text)


def test_a_long_text_is_not_cut_inside_an_added_token(tmp_path):
    tokenizer = TOKENIZERS["as-llama3"]()
    tokenizer.add_tokens(["New York", AddedToken("ends", rstrip=True)])
    text = " ".join(random.Random(0).choices(["New York", "ends", "in"], k=200_000))
    assert_same_ids_of_a_book(tmp_path, tokenizer, text)


def test_an_unknown_kind_is_refused_by_name(tmp_path):
    Tokenizer(models.Unigram()).save(str(tmp_path / "tokenizer.json"))
    assert "Unigram" in probe("encode", tmp_path / "tokenizer.json", input="", code=2).stderr
