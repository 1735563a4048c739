"""The guide's commands run as they are written."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from commands import run_command
from stand_ins import save_chat_model, save_image_model, save_pictures, save_text_encoder

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs/fine-tuning.md").read_text()
EXAMPLES = ["chat", "text-classifier", "image-classifier"]


def run_guide(folder, environment):
    for name in EXAMPLES:
        shutil.copytree(ROOT / "examples" / name, folder / "examples" / name)
    save_pictures(folder / "photos/train")
    save_pictures(folder / "photos/test")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", GUIDE, re.DOTALL)
    assert len(blocks) >= 4
    for language, code in blocks:
        shell = ["bash", "-e"] if language == "sh" else [sys.executable]
        print(run_command(*shell, "-c", code, cwd=folder, env=environment).stdout)


def test_with_small_models_under_the_published_names(tmp_path, hub):
    for name, save in zip(
        EXAMPLES, (save_chat_model, save_text_encoder, save_image_model), strict=True
    ):
        published = re.search(
            r"from: ([^\s,}]+)", (ROOT / "examples" / name / "job.yaml").read_text()
        )
        save(tmp_path / name)
        hub.models[published[1]] = tmp_path / name
    run_guide(tmp_path, hub.environment())


@pytest.mark.published
def test_with_the_published_models(tmp_path):
    run_guide(tmp_path, os.environ)


def test_the_job_that_it_shows_is_the_example():
    shown = re.search(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)[1]
    assert (ROOT / "examples/chat/job.yaml").read_text().endswith(shown)
