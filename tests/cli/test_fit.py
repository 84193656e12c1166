import os
import re
import shlex
import shutil
import subprocess
from html.parser import HTMLParser
from inspect import signature
from pathlib import Path

import pandas as pd
import pytest

import itl_gym
from itl_gym.cli import main
from itl_gym.cli.fit import fit

SCRIPT = "<script>document.title='run'</script>"
LOG = "episode,time,state,action,reward\n" + "".join(
    f"{episode},{time},{state},{action},{reward}\n"
    for episode in range(20)
    for time, (state, action, reward) in enumerate(
        [(SCRIPT, "[red]", 0), (SCRIPT, "@go", 0), ("=1+1", "@go", 1), ("=1+1", "[red]", 1), ("-1", "@go", 0)] * 2
    )
)


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a line in a folder that holds `log.csv`, and return its exit code, output and complaints."""
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)

    def command(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        return stop.value.code, printed.out, re.sub("Compiling.*\n", "", printed.err)

    return command


def contents(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir()}


def test_every_option_of_read_log_is_on_the_command_line():
    assert set(signature(itl_gym.read_log).parameters) - {"source"} <= set(signature(fit).parameters)


def test_labels_stay_text_in_the_tables_and_evaluate_repeats_the_verdict(command):
    code, out, _ = command("fit log.csv --out out")
    assert code == 0
    for name in ("policy.csv", "transitions.csv"):
        table = pd.read_csv(f"out/{name}", dtype=str)
        assert set(table["state"]) == {SCRIPT, "'=1+1", "-1"}
        assert set(table["action"]) == {"[red]", "'@go"}
    assert pd.read_csv("out/dropped.csv")["line"].tolist() == list(range(11, 202, 10))

    code, judged, _ = command("evaluate out/policy.csv --log log.csv")
    assert code == 0
    assert "estimated gain" in judged
    assert "Columns used" in judged
    assert out.startswith(judged)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_the_report_opens_in_a_browser_with_labels_as_text(command, tmp_path):
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    Path("log.csv").write_text(LOG.replace("reward\n", "reward,<img src=x>\n"))
    assert command("fit log.csv --out out")[0] == 0
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync dump-dom" + " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    line = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    shown = subprocess.run(
        [*line, (tmp_path / "out/report.html").as_uri()], capture_output=True, timeout=120, check=True
    )
    page = Page(shown.stdout.decode())
    assert not page.tags & {"script", "img", "link"}
    assert {SCRIPT, "=1+1", "-1", "Columns not used: '<img src=x>'."} <= set(page.texts)
    texts = [text for text in page.texts if text]
    heading = texts.index("What log.csv shows", 1)
    assert texts[heading + 1] == "The policy is better than current practice."
    assert {"Coverage", "How expert the behaviour looks", "Sampler diagnostics", "Assumptions"} <= set(texts)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit log.csv --state stat", "no column 'stat'.*'state'"),
        ("fit measured.csv", "looks continuous"),
        ("fit twice.csv", "lines 2 and 3: duplicate time"),
        ("fit empty.csv", "empty.csv is empty"),
        ("fit absent.csv", "cannot read absent.csv"),
        ("fit cut.itl", "cut short"),
        ("fit whole.itl", "holds a Policy, not a dataset"),
        ("fit log.csv --discount 1", "no episode in the log ends"),
        ("fit log.csv --agent spib", "did you mean spibb"),
        ("fit log.csv --agent spibb(threshold=-1)", "threshold must be"),
        ("fit log.csv --out log.csv", "it is a file"),
        ("evaluate cut.itl --log log.csv", "cut short"),
        ("evaluate cut.itl --env random", "cut short"),
        ("evaluate whole.itl --env random", "whole.itl does not fit random"),
        ("evaluate log.csv --env random", "no state in log.csv is in random"),
        ("evaluate whole.itl", "either --log FILE.*or --env ID"),
        ("evaluate whole.itl --env random --discount 0.5", "--discount applies to a log"),
        ("evaluate whole.itl --log log.csv --rollouts 5", "--rollouts applies to an environment"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, line, message):
    Path("measured.csv").write_text("state,action\n" + "".join(f"{i / 7},a\n" for i in range(100)))
    Path("twice.csv").write_text(re.sub(r"\n(\d+),\d+,", r"\n\1,0,", LOG))
    Path("empty.csv").touch()
    itl_gym.save(itl_gym.Policy([[1.0]]), "whole.itl")
    Path("cut.itl").write_bytes(Path("whole.itl").read_bytes()[:-40])
    code, out, err = command(line)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert re.search(message, err)
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("mishap", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_or_interrupted_run_leaves_earlier_output_whole(command, monkeypatch, mishap):
    command("fit log.csv --out out")
    before = contents("out")

    def fail(*_, **__):
        raise mishap

    monkeypatch.setattr("itl_gym.workflows.fit_log.save", fail)  # by then the report and two tables are written
    assert command("fit log.csv --discount 0.5 --out out")[0] != 0
    assert contents("out") == before


@pytest.mark.parametrize("inputs", ["policy.csv", "log.csv --rewards policy.csv", "log.csv --allowed policy.csv"])
def test_an_input_is_never_overwritten(command, inputs):
    Path("policy.csv").write_text(LOG)
    before = contents(".")
    code, _, err = command(f"fit {inputs} --out .")
    assert code == 1
    assert "would overwrite the input" in err
    assert contents(".") == before


def test_evaluate_prints_the_rollout_beside_the_exact_value(command):
    Path("none.csv").write_text("state,action\n0,1\n")
    code, out, _ = command("evaluate none.csv --env FrozenLake-v1 --rollouts 4000")
    mean, reach, exact = map(float, re.search(r"FrozenLake-v1 +(\S+) ± (\S+) +(\S+)", out).groups())
    assert code == 0
    assert 0 < reach < exact
    assert mean == pytest.approx(exact, abs=2 * reach)
    assert "acts at random" in out


def test_the_bus_log(command, shared_data):
    log, rewards = (shlex.quote(str(shared_data / name)) for name in ("rust_bus.csv", "rust_bus_rewards.csv"))
    columns = "--episode bus_id --time month --state state --action replace"
    code, out, _ = command(f"fit {log} {columns} --rewards {rewards} --discount 0.9999 --out out/")
    assert code == 0
    assert "15,568 rows: 15,406 transitions in 162 episodes" in out
    table, policy = pd.read_csv("out/transitions.csv"), pd.read_csv("out/policy.csv")
    assert (table["count"].sum(), table["state"].nunique()) == (15_406, 78)
    assert table.query("state == 0 and action == 0 and count > 0")["count"].tolist() == [283, 185, 11]
    renewed = table.query("action == 1 and next_state == 0")
    assert renewed["count"].sum() == table.query("action == 1")["count"].sum() == 124
    assert len(renewed) == 78
    assert (renewed["count"] == 0).any()
    assert renewed["probability"].min() > 0.8
    assert (policy.query("state <= 30 and action == 0")["probability"] > 0.98).all()


def test_the_maze_log(command, shared_data):
    log = shlex.quote(str(shared_data / "mouse_maze.csv"))
    code, out, _ = command(
        f"fit {log} --episode session --episode bout --time step --state node --terminal 127 --out o"
    )
    assert code == 0
    assert "9,594 rows: 9,478 transitions in 116 episodes" in out
    assert itl_gym.load("o/model.itl").task.n_states == 128
    logged = pd.read_csv("o/transitions.csv").query("count > 0")
    assert (len(logged), logged["count"].sum()) == (253, 9_478)
    for state, action, successor in logged[["state", "action", "next_state"]].to_numpy():
        assert successor == {"child0": 2 * state + 1, "child1": 2 * state + 2, "back": (state - 1) // 2 % 128}[action]
    leaves = pd.read_csv("o/policy.csv").query("state >= 63 and probability > 0")
    assert leaves["action"].tolist() == ["back"] * 64
