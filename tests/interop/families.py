"""Models as transformers saves them, each fine-tuned by both it and Lockstep."""

import itertools
import json
from dataclasses import dataclass

import numpy as np
import torch
import transformers as hf

from commands import logits_of
from experiment import Experiment, disturb
from peer.data import images, tokens
from peer.settings import RESNET_SETTING, TRANSFORMER_SETTING

VOCAB = 211
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.1,  # So that attention is far from uniform.
}
DECODER = {**SIZES, "vocab_size": VOCAB, "num_key_value_heads": 2, "max_position_embeddings": 64}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
GPT2 = {"vocab_size": VOCAB, "n_positions": 64, "n_layer": 2, "n_head": 4, "n_embd": 32}
RESNET = {"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]}

LANGUAGE = hf.AutoModelForCausalLM
TEXTS = hf.AutoModelForSequenceClassification
PICTURES = hf.AutoModelForImageClassification
SMALL_MODELS = {
    "gpt2": (LANGUAGE, hf.GPT2Config(**GPT2, bos_token_id=0, eos_token_id=0)),
    "llama": (LANGUAGE, hf.LlamaConfig(**DECODER)),
    "llama3": (
        LANGUAGE,
        hf.LlamaConfig(
            **DECODER, rope_parameters=LLAMA3_ROPE, tie_word_embeddings=True, pad_token_id=1
        ),
    ),
    "qwen2": (LANGUAGE, hf.Qwen2Config(**DECODER, pad_token_id=2)),
    "qwen3": (LANGUAGE, hf.Qwen3Config(**DECODER, head_dim=16)),
    "llama-classifier": (TEXTS, hf.LlamaConfig(**DECODER, num_labels=3, pad_token_id=0)),
    "bert": (TEXTS, hf.BertConfig(**SIZES, vocab_size=VOCAB, num_labels=3)),
    "vit": (PICTURES, hf.ViTConfig(**SIZES, image_size=32, patch_size=8, num_labels=3)),
    "resnet": (PICTURES, hf.ResNetConfig(**RESNET, layer_type="basic", num_labels=3)),
    "resnet-bottleneck": (PICTURES, hf.ResNetConfig(**RESNET, num_labels=3)),
}
LAYOUTS = {
    "one-worker": (1, {}),
    "sharded": (2, {"data": 2, "shard": "all"}),
    "tensor": (2, {"tensor": 2}),
    "pipeline": (2, {"pipeline": 2}),
}


def save_small_model(name, folder, dtype=torch.float32, **options):
    kind, config = SMALL_MODELS[name]
    torch.manual_seed(0)
    disturb(kind.from_config(config)).to(dtype).save_pretrained(folder, **options)
    return folder


def edit_config(folder, **changes):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | changes))


def load(kind, folder):
    """With dropout off, as the jobs have it."""
    config = hf.AutoConfig.from_pretrained(folder)
    config.update({key: 0.0 for key in config.to_dict() if "dropout" in key or "pdrop" in key})
    model, report = kind.from_pretrained(
        folder, config=config, dtype=torch.float32, output_loading_info=True
    )
    assert not report["missing_keys"]
    assert not report["mismatched_keys"]
    return model


@dataclass(frozen=True)
class LabelledTexts:
    """Rows of tokens of unequal lengths, padded with 0."""

    ids: np.ndarray
    labels: np.ndarray

    @classmethod
    def random(cls, count, length, vocab, classes):
        random = np.random.default_rng(0)
        is_token = np.arange(length) < random.integers(2, length + 1, (count, 1))
        ids = random.integers(1, vocab, (count, length)) * is_token
        return cls(ids, random.integers(0, classes, count))

    def __len__(self):
        return len(self.ids)

    def batch(self, start, stop):
        return torch.tensor(self.ids[start:stop]), torch.tensor(self.labels[start:stop])

    def split(self, count):
        ids, labels = np.split(self.ids, [count]), np.split(self.labels, [count])
        return tuple(map(LabelledTexts, ids, labels))

    def options(self):
        return {"format": "npy"}

    def save(self, stem):
        arrays = {"input_ids": self.ids, "attention_mask": self.ids != 0, "targets": self.labels}
        for name, array in arrays.items():
            np.save(f"{stem}-{name}.npy", array)
        files = {name: f"{stem}-{name}.npy" for name in arrays}
        return {"targets": files.pop("targets"), "inputs": files}


def masking_padding(model):
    model.register_forward_pre_hook(
        lambda _, ids, __: (ids, {"attention_mask": (ids[0] != 0).long()}), with_kwargs=True
    )
    return model


class FineTuning(Experiment):
    """`source` is what the job's `from` names. Other keywords are keys under `model`."""

    def __init__(self, folder, kind, source, batch=6, side=64, **keys):
        self.folder, self.kind, self.launches = folder, kind, itertools.count()
        self.start = self.prepared(load(kind, source))
        config, count = self.start.config, 5 * batch + 1
        if kind is LANGUAGE:
            data = tokens(count + 3, 24, config.vocab_size)
        elif kind is TEXTS:
            data = LabelledTexts.random(count + 3, 24, config.vocab_size, config.num_labels)
        else:
            side = getattr(config, "image_size", side)
            data = images(count + 3, (3, side, side), min(10, config.num_labels))
        self.data, self.eval_data = data.split(count)
        optimizer, steps = RESNET_SETTING if config.model_type == "resnet" else TRANSFORMER_SETTING
        self.job = {
            "model": {"type": "pretrained", "from": str(source), "dropout": 0, **keys},
            "data": {
                **data.options(),
                "shuffle": False,
                "train": self.data.save(folder / "train"),
                "eval": self.eval_data.save(folder / "eval"),
            },
            "train": {"steps": steps, "batch": batch, "loss": "cross_entropy"},
            "optimizer": optimizer,
            "schedule": {"type": "constant"},
        }

        if config.model_type == "resnet":
            # Otherwise a pipeline would take batch norm's statistics from parts of the batch.
            self.job["train"]["micro_batch"] = batch

    def prepared(self, model):
        return masking_padding(model) if self.kind is TEXTS else model

    def assert_logits_match(self, run, model):
        with torch.no_grad():
            theirs = model.eval()(self.eval_data.batch(0, len(self.eval_data))[0]).logits
        ours = logits_of(run.folder)["logits"]
        assert (ours - theirs).abs().max() <= 1e-4 * theirs.abs().max()
