"""Token ids are those of Hugging Face's tokenizers."""

import json

import pytest
from tokenizers import Tokenizer, models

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


@pytest.mark.parametrize("name", ["as-llama3", "as-llama2", "as-mistral", "uncased"])
def test_a_long_text_has_the_ids_of_one_piece(tmp_path, name):
    tokenizer, text = TOKENIZERS[name](), "\n".join(varied_lines()).replace("\r", "")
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


def test_an_unknown_kind_is_refused_by_name(tmp_path):
    Tokenizer(models.Unigram()).save(str(tmp_path / "tokenizer.json"))
    assert "Unigram" in probe("encode", tmp_path / "tokenizer.json", input="", code=2).stderr
