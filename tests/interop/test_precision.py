from pydoc_data.topics import topics
from statistics import fmean

import pytest

from peer.runs import launch
from peer.settings import BF16_LOSS_TOLERANCE


def test_bf16_follows_f32_on_real_text(tmp_path):
    text = tmp_path / "python-reference.txt"
    text.write_text("\n".join(topics.values()))

    def losses(precision):
        job = {
            "model": {
                "type": "gpt2",
                "vocab": 256,
                "context": 128,
                "layers": 4,
                "heads": 4,
                "width": 256,
            },
            "data": {"format": "text", "length": 128, "train": str(text)},
            "train": {"batch": 16, "steps": 200, "clip_norm": 1, "precision": precision},
            "schedule": {"warmup": 20},
            "cluster": {"device": "cpu"},
        }
        return launch(job, tmp_path / precision).series("loss")

    exact, mixed = losses("f32"), losses("bf16")
    assert mixed == pytest.approx(exact, rel=BF16_LOSS_TOLERANCE)
    assert mixed != exact
    assert fmean(mixed[-10:]) < 0.6 * mixed[0]
