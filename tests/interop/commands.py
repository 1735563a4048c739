"""Runs trainctl and the probe, and fetches files from the hub."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from safetensors.torch import load_file


def run_command(*words, code=0, **options):
    words = list(map(str, words))
    result = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def trainctl(*words, **options):
    return run_command("trainctl", *words, timeout=900, **options)


def export(run, *flags):
    folder = run.folder.with_name(f"{run.folder.name}-export{''.join(flags)}")
    trainctl("export", run.folder, "--to", "hf", "--out", folder, *flags)
    return folder


def probe(*words, **options):
    return run_command(os.environ["LOCKSTEP_PROBE"], *words, **options)


def write_job(folder, **job):
    defaults = {"train": {"batch": 2, "steps": 1}, "cluster": {"workers": 1, "device": "cpu"}}
    (folder / "job.yaml").write_text(json.dumps({**defaults, "output": str(folder / "run"), **job}))
    return folder / "job.yaml"


def write_lines(file, lines):
    file.write_text("".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines))
    return str(file)


def samples_of(job):
    # Tokens that an earlier build cached would hide a fault of this one.
    env = {**os.environ, "LOCKSTEP_CACHE": str(job.with_name("cache"))}
    probe("samples", job, job.with_suffix(".safetensors"), env=env)
    return load_file(job.with_suffix(".safetensors"))


def logits_of(run):
    """With the evaluation set that they are of."""
    probe("logits", run, run.with_suffix(".safetensors"))
    return load_file(run.with_suffix(".safetensors"))


def from_hub(name, *patterns):
    """The model's folder, with the files that match. Skips the test if they cannot be had."""
    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns)))
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")
