"""trainctl report, as headless Chromium shows it."""

import json
import os
import shutil
import signal
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from commands import trainctl
from live_jobs import ENDLESS, await_step, events_of, running, status_of, write_classifier
from waiting import eventually

MARKUP = '</script><!--<img src=x onerror="document.title=1">&amp; @facts@ ${1} \u2028'

# The columns of a chart's canvas that have a pixel of that color.
COLUMNS_PAINTED = """(figure, [name, topShare, leastAlpha]) => {
    const canvas = figure.querySelector("canvas");
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const { data } = copy.getImageData(0, 0, canvas.width, topShare * canvas.height);
    const color = cssColor(name).match(/\\w\\w/g).map((pair) => parseInt(pair, 16));
    const columns = new Set();
    for (let at = 0; at < data.length; at += 4) {
        if (data[at + 3] > leastAlpha && color.every((one, i) => Math.abs(data[at + i] - one) < 12))
            columns.add((at / 4) % canvas.width);
    }
    return columns.size;
}"""


@pytest.fixture(scope="module")
def browser():
    if "LOCKSTEP_CHROMIUM" not in os.environ:
        pytest.skip("Chromium comes from Debian's packages")
    root = Path(os.environ["LOCKSTEP_CHROMIUM"])
    libraries = {file.parent for file in root.glob("**/*.so*")}
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=root / "usr/lib/chromium/chromium-headless-shell",
            args=["--host-resolver-rules=MAP * ~NOTFOUND"],
            env={**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))},
        )


@pytest.fixture
def report(browser, tmp_path):
    """Opens a report on those runs. In the end it must have asked for nothing and said nothing."""

    @contextmanager
    def open_report(*runs, width=1280, scheme="light"):
        file = tmp_path / "page.html"
        assert trainctl("report", *runs, "--out", file).stdout == f"{file}\n"
        size = {"width": width, "height": 900}
        with browser.new_context(viewport=size, color_scheme=scheme, offline=True) as context:
            page, heard = context.new_page(), []
            page.on("console", lambda message: heard.append(message.text))
            page.on("pageerror", lambda error: heard.append(error.stack))
            page.on("request", lambda request: heard.append(request.url))
            page.goto(file.as_uri())
            assert heard == [file.as_uri()]
            yield page
            assert "cannot be shown" not in page.inner_text("main")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert heard == [file.as_uri()]

    return open_report


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run in two stages, with a profile."""
    folder = tmp_path_factory.mktemp("trained")
    job = write_classifier(folder, name="first")
    trainctl("launch", job, "cluster.workers=2", "parallel.pipeline=2", "--profile")
    return folder / "run"


def copy_of(run, folder):
    return shutil.copytree(run, folder, ignore=shutil.ignore_patterns("checkpoints"))


def rows_of(page, curve):
    """What the chart was given: for each step, each series' [least, mean, most]."""
    return page.evaluate("(id) => board.charts.find((c) => c.kind.curve === id).graph.file_", curve)


def points_of(page, curve, series=1):
    return {row[0]: row[series][1] for row in rows_of(page, curve) if row[series]}


def columns_painted(page, curve, color, top_share=1, least_alpha=100):
    return page.locator(f"#chart-{curve}").evaluate(
        COLUMNS_PAINTED, [color, top_share, least_alpha]
    )


def figures_of(run, kind, key):
    return pytest.approx({line["step"]: line[key] for line in events_of(run, kind)}, rel=1e-5)


def test_it_draws_every_curve_of_a_run(report, trained):
    with report(trained) as page:
        assert page.inner_text("h1").split() == ["first", "done"]
        for key in ("loss", "lr", "grad_norm"):
            assert points_of(page, key) == figures_of(trained, "step", key)
        assert points_of(page, "loss", series=2) == figures_of(trained, "eval", "loss")
        assert points_of(page, "accuracy") == figures_of(trained, "eval", "accuracy")
        rates = [line["samples"] / line["seconds"] for line in events_of(trained, "step")]
        assert list(points_of(page, "throughput").values()) == pytest.approx(rates, rel=1e-5)
        assert "Permission is hereby granted" in page.text_content("footer")


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (375, "dark")])
def test_the_curves_are_painted_and_the_page_fits(report, trained, width, scheme):
    with report(trained, width=width, scheme=scheme) as page:
        for curve in ("loss", "lr", "grad_norm", "throughput"):
            assert columns_painted(page, curve, "--run-0") > 200
        assert columns_painted(page, "accuracy", "--eval") > 150
        assert columns_painted(page, "loss", "--error") == 0


def test_it_shows_the_split_the_memory_and_the_profile(report, trained):
    with report(trained) as page:
        assert page.locator("#split .stage b").all_inner_texts() == ["Stage 0", "Stage 1"]
        assert page.locator("#split .rank b").all_inner_texts() == ["rank 0", "rank 1"]
        peaks = page.locator("#memory td:nth-child(3)").all_inner_texts()
        assert [float(peak.removesuffix(" MiB")) for peak in peaks] == pytest.approx(
            [worker["peak_bytes"] / 2**20 for worker in status_of(trained)["workers"]], abs=0.5
        )
        profile = json.loads((trained / "profile.json").read_text())
        for view in ("op", "module", "kernel"):
            page.click(f"text=By {view}")
            assert page.inner_text("#profile .name") == profile[f"by_{view}"][0]["name"]


def test_a_narrow_page_shows_each_ops_time_without_scrolling(report, trained):
    with report(trained, width=375) as page:
        table = page.locator("#profile .scrolls:has(.name)")
        frame = table.bounding_box()
        time = table.locator("td:nth-child(3)").first.bounding_box()
        assert time["x"] + time["width"] <= frame["x"] + frame["width"]


def test_several_runs_are_overlaid_with_the_keys_that_differ(report, trained, tmp_path):
    other = tmp_path / "run"
    trainctl("launch", trained / "job.yaml", "name=second", "optimizer.lr=0.01", f"output={other}")
    assert trainctl("report", other, trained).stdout == f"{other}/report.html\n"
    with report(trained, other) as page:
        for series, run in enumerate((trained, other), 1):
            assert points_of(page, "loss", series) == figures_of(run, "step", "loss")
        assert columns_painted(page, "lr", "--run-1") > 200
        cells = page.locator("#differences :is(th, td)").all_inner_texts()
        assert cells == ["Key", "first", "second", "optimizer.lr", "0.001", "0.01"]
        assert page.locator("#profile").count() == 1
        page.click(".details button:has-text('second')")
        assert page.locator("#profile").count() == 0


def test_a_running_job_has_its_replan_marked_and_a_killed_one_its_failure(report, tmp_path):
    job, run = write_classifier(tmp_path), tmp_path / "run"
    words = (ENDLESS, "cluster.workers=2", "parallel.data=2", "cluster.max_restarts=0")
    with running(tmp_path / "log", "trainctl", "launch", job, *words):
        await_step(run, 10)
        os.kill(status_of(run)["workers"][1]["pid"], signal.SIGKILL)
        [replan] = eventually(lambda: events_of(run, "replan"))
        with report(run) as page:
            assert page.inner_text("h1 .pill") == "running"
            assert replan["reason"] in page.inner_text("#events")
            assert columns_painted(page, "loss", "--warning") > 0
    with report(run) as page:
        assert "was killed, or its host was lost" in page.inner_text("main > :first-child")
        assert columns_painted(page, "loss", "--error") > 0


def test_a_job_that_diverged_has_its_error_first(report, tmp_path):
    job = write_classifier(tmp_path, optimizer={"type": "sgd", "lr": 1e6})
    trainctl("launch", job, code=1)
    with report(tmp_path / "run") as page:
        assert page.text_content("main > :first-child pre") == status_of(tmp_path / "run")["error"]
        assert points_of(page, "loss") == figures_of(tmp_path / "run", "step", "loss")


def test_a_run_with_only_a_status_has_a_report(report, tmp_path):
    (tmp_path / "status.json").write_text('{"state": "failed", "error": "no room"}')
    with report(tmp_path) as page:
        assert "before its first step\nno room" in page.inner_text("main > :first-child")


def test_names_paths_and_errors_stay_text(report, trained, tmp_path):
    run = copy_of(trained, tmp_path / MARKUP.replace("/", ""))
    status = status_of(run) | {"state": "failed", "error": MARKUP}
    status["workers"][0]["host"] = MARKUP
    (run / "status.json").write_text(json.dumps(status))
    (run / "job.yaml").write_text(json.dumps({"name": MARKUP, MARKUP: MARKUP}))
    replan = {"event": "replan", "step": 20, "workers": 1, "reason": MARKUP, "seconds": 1}
    with (run / "metrics.jsonl").open("a") as metrics:
        metrics.write(json.dumps(replan) + '\n{"event":"step","step":41,"lo')
    with report(run, width=375) as page:
        assert page.text_content("h1 span") == page.text_content(".error pre") == MARKUP
        assert page.text_content("header code") == str(run)
        assert max(points_of(page, "loss")) == 40
        assert page.locator("img, .warning").count() == 0
    with report(run, trained) as page:
        plot = page.locator("#chart-loss .plot")
        plot.hover(position={"x": page.evaluate("board.charts[0].graph.toDomXCoord(20)"), "y": 50})
        assert page.text_content("#chart-loss .readout .mark") == f"Re-plan {MARKUP}"
        for part in ("#differences", "#events", "#split", "#memory", ".toolbar"):
            assert MARKUP in page.text_content(part)
        assert page.locator("img").count() == 0


def test_a_million_steps_make_a_small_page_that_keeps_a_spike(report, trained, tmp_path):
    run = copy_of(trained, tmp_path / "run")
    line = '{"event":"step","step":%d,"loss":%.7f,"lr":0.1,"grad_norm":1,"samples":8,"seconds":1}\n'
    with (run / "metrics.jsonl").open("w") as metrics:
        losses = ((at, 50 if at == 654_321 else 1 + at % 7 / 70) for at in range(1, 1_000_001))
        metrics.writelines(line % pair for pair in losses)

    def spike(page):
        step, (_, _, most) = max(rows_of(page, "loss"), key=lambda row: row[1][2])
        assert most == 50
        return step

    with report(run) as page:
        assert (tmp_path / "page.html").stat().st_size < 2.5e6
        assert spike(page) == pytest.approx(654_321, abs=4096)
        assert columns_painted(page, "loss", "--run-0", top_share=0.5, least_alpha=60) in range(
            1, 6
        )
        box = page.locator("#chart-loss .plot").bounding_box()
        x = box["x"] + page.evaluate("board.charts[0].graph.toDomXCoord(654321)")
        page.mouse.move(x - 8, box["y"] + 80)
        page.mouse.down()
        page.mouse.move(x + 8, box["y"] + 80, steps=3)
        page.mouse.up()
        assert spike(page) == pytest.approx(654_321, abs=64)
        ranges = "board.charts.map((chart) => chart.graph.xAxisRange())"
        assert all(600_000 < first < last < 700_000 for first, last in page.evaluate(ranges))
        page.click("text=Show all steps")
        assert all(first == 0 and last >= 1e6 for first, last in page.evaluate(ranges))
    (run / "metrics.jsonl").unlink()
