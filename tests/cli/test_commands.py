import subprocess
import sys
from types import SimpleNamespace

import numba
import numpy as np
import pandas as pd
import pytest

import itl_gym
from itl_gym.cli import main
from itl_gym.cli.terminal import progress_bar
from itl_gym.io.minari import from_minari


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        return stop.value.code, out, err.replace("Compiling (first run only)...\n", "")

    return run


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "itl_gym", "benchmark", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "sklearn", "pandas", "matplotlib"}
    assert "Examples" in result.stdout


def test_benchmark_prints_what_it_writes(run):
    line = "benchmark --env random --agent cloning --agent spibb(threshold=-1) --episodes 5 --datasets 1 --jobs 1"
    code, out, err = run(line)
    row = pd.read_csv("out/benchmark/results.csv").iloc[0]
    printed = next(line for line in out.splitlines() if "cloning" in line).split()
    assert code == 0
    assert printed[3] == "±"
    assert [float(printed[i]) for i in (2, 5, 6, 7)] == pytest.approx(
        row[["rollout", "exact", "behaviour_return", "optimal_return"]].tolist(), abs=0.06
    )
    assert "threshold must be 0 or more" in err


def test_a_benchmark_in_which_every_fit_fails_is_a_failure(run):
    assert run("benchmark --env random --agent spibb(threshold=-1) --datasets 1 --jobs 1")[0] == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("benchmark --agent [/mel]", "unknown agent '[/mel]'"),
        ("benchmark --env FrozenLake-v1(slippery=1) --agent mle", "slippery"),
        ("benchmark --env absent:Thing-v0 --agent mle", "absent"),
        ("record", "--out FILE"),
        ("record --out log.txt", "must end in .csv"),
    ],
)
def test_an_error_takes_one_line_and_leaves_nothing(run, tmp_path, line, message):
    code, out, err = run(line)
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_record_writes_the_same_log_in_every_form(run, tmp_path, monkeypatch):
    pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    for target in ("--out log.npz --minari lake-v0", "--out log.csv"):
        assert run(f"record --env FrozenLake-v1 --behaviour uniform --episodes 7 --seed 3 {target}")[0] == 0
    saved = itl_gym.load("log.npz")
    assert saved.n_episodes == 7
    np.testing.assert_array_equal(pd.read_csv("log.csv")["next_state"], saved.next_states)
    np.testing.assert_array_equal(from_minari("lake-v0")[0].next_states, saved.next_states)


def test_reproduce_passes_its_options_on(run, monkeypatch):
    def workflow(out, *, full, jobs, seed, progress):
        progress(1, 1)
        return {"Table 1": pd.DataFrame({"called with": [f"{out} {full} {jobs} {seed}"]})}

    monkeypatch.setitem(sys.modules, "itl_gym.workflows.reproduce_l1", SimpleNamespace(reproduce_l1=workflow))
    code, out, _ = run("reproduce l1 --full --out here --jobs 3")
    assert code == 0
    assert "here True 3 0" in out


def test_compiling_is_shown(capsys):
    with progress_bar("Working"):
        assert not capsys.readouterr().err
        numba.njit(lambda: 1)()
    assert "Compiling" in capsys.readouterr().err
