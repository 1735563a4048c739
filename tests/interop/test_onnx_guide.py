"""The guide's code runs as it is written."""

import re
from pathlib import Path

from commands import run_command

GUIDE = (Path(__file__).parents[2] / "docs/onnx.md").read_text()


def test_it_trains_a_file_and_loads_the_weights_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(python|yaml|sh)\n(.*?)```", GUIDE, re.DOTALL)
    assert [language for language, _ in blocks] == ["python", "yaml", "sh", "python"]
    names = {}
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        elif language == "yaml":
            Path("job.yaml").write_text(code)
        else:
            result = run_command("bash", "-ec", code)
            assert "optimize" not in result.stdout + result.stderr
