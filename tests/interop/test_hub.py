"""Models come from a hub into the cache that Hugging Face's own tools use."""

import sys

import pytest

from commands import run_command, trainctl, write_job
from families import VOCAB, save_small_model
from mock_hub import COMMIT
from peer.data import tokens

TOKEN = "hf_secret123"


@pytest.fixture
def launch(hub, tmp_path):
    hub.models["team/small"] = save_small_model("llama", tmp_path / "model", max_shard_size="60KB")
    data = tokens(4, 8, VOCAB)
    job = write_job(
        tmp_path,
        model={"type": "pretrained", "from": "team/small"},
        data={**data.options(), "train": data.save(tmp_path / "train")},
    )
    return lambda *overrides, code=0, **variables: trainctl(
        "launch", job, "--fresh", *overrides, code=code, env=hub.environment(**variables)
    )


def test_the_commit_is_recorded_and_a_second_launch_downloads_nothing(hub, launch, tmp_path):
    launch()
    assert COMMIT in (tmp_path / "run/job.yaml").read_text()
    hub.requests.clear()
    launch()
    assert [method for _, method, *_ in hub.requests] == ["HEAD"]


def test_transformers_finds_what_lockstep_has_fetched(hub, launch):
    launch()
    code = "import transformers; transformers.LlamaForCausalLM.from_pretrained('team/small')"
    run_command(sys.executable, "-c", code, env=hub.environment(HF_HUB_OFFLINE="1"))


def test_offline_it_finds_what_huggingface_hub_has_fetched_and_asks_nothing(hub, launch):
    assert "HF_HUB_OFFLINE" in launch(code=2, HF_HUB_OFFLINE="1").stderr
    assert not hub.requests
    files = [file.name for file in hub.models["team/small"].iterdir()]
    code = f"import huggingface_hub as h; [h.hf_hub_download('team/small', f) for f in {files}]"
    run_command(sys.executable, "-c", code, env=hub.environment())
    hub.requests.clear()
    launch(HF_HUB_OFFLINE="1")
    assert not hub.requests


def test_a_download_is_tried_again_from_where_it_broke_off(hub, launch):
    hub.faults = ["busy", "cut", "cut"]
    launch()
    ranges = [headers["Range"] for headers in hub.downloads()[:4]]
    assert ranges == [None, None, "bytes=1000-", "bytes=2000-"]


def test_a_garbled_download_is_not_kept(hub, launch):
    hub.faults = ["garbled"]
    assert "checksum" in launch(code=1).stderr
    launch()


def test_the_token_goes_to_the_hub_alone_and_is_written_nowhere(hub, launch, tmp_path):
    hub.token = TOKEN
    refusal = launch(code=2).stderr
    assert "gated" in refusal
    assert "set HF_TOKEN" in refusal
    result = launch(HF_TOKEN=TOKEN)
    assert hub.downloads()
    assert not any("Authorization" in headers for headers in hub.downloads())
    assert TOKEN not in result.stdout + result.stderr
    for file in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        assert TOKEN.encode() not in file.read_bytes(), file


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.from=team/smol", "no such model"),
        ("model.revision=v2", "no revision v2"),
        ("model.revision=../../x", "cannot be a revision"),
    ],
)
def test_a_wrong_name_is_explained(launch, override, message):
    assert message in launch(override, code=2).stderr


def test_pickled_weights_are_not_even_downloaded(hub, launch):
    folder = hub.models["team/small"]
    (folder / "model.safetensors.index.json").rename(folder / "pytorch_model.bin")
    assert "save_pretrained" in launch(code=2).stderr
    assert not any(method == "GET" and ".bin" in path for _, method, path, _ in hub.requests)
