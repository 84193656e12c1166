import subprocess
import sys
from pathlib import Path

import pytest

from itl_gym.io.atomic import atomic_file, atomic_outputs

BEFORE = {"a": "old a", "b": "old b", "other": "mine"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "out").mkdir()
    for name, text in BEFORE.items():
        (tmp_path / "out" / name).write_text(text)
    return tmp_path / "out"


def contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_a_file_is_replaced_only_on_success(folder):
    with pytest.raises(KeyboardInterrupt), atomic_file(folder / "a") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert contents(folder) == BEFORE
    with atomic_file(folder / "a") as temporary:
        temporary.write_text("new")
    assert contents(folder) == BEFORE | {"a": "new"}


def test_new_files_have_normal_permissions_and_private_ones_stay_private(folder):
    (folder / "a").chmod(0o600)
    for name in ("a", "new"):
        with atomic_file(folder / name) as temporary:
            temporary.touch()
    assert (folder / "new").stat().st_mode == (folder / "other").stat().st_mode
    assert (folder / "a").stat().st_mode & 0o777 == 0o600


def test_outputs_replace_the_earlier_run_and_nothing_else(folder):
    with atomic_outputs(folder, ["a", "b"], inputs=[folder / "other", None]) as staged:
        (staged / "a").write_text("new")
        assert (folder / "a").read_text() == "old a"
    assert contents(folder) == {"a": "new", "other": "mine"}


def test_a_failed_run_leaves_no_trace(folder, tmp_path):
    for target in (folder, tmp_path / "new"):
        with pytest.raises(KeyboardInterrupt), atomic_outputs(target, ["a", "b"]) as staged:
            (staged / "a").write_text("new")
            raise KeyboardInterrupt
    assert contents(folder) == BEFORE
    assert not (tmp_path / "new").exists()


def test_a_move_that_fails_undoes_those_before_it(folder, monkeypatch):
    def replace(source, target, move=Path.replace):
        if target.name == "b":
            raise PermissionError("open in a spreadsheet")
        return move(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError), atomic_outputs(folder, ["a", "aa", "b"]) as staged:
        for name in ("a", "aa", "b"):
            (staged / name).write_text("new")
    assert contents(folder) == BEFORE


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_an_input_is_never_overwritten(folder, tmp_path, link):
    link(tmp_path / "log", folder / "a")
    for source in (folder / "a", tmp_path / "log"):
        with pytest.raises(ValueError, match="would overwrite the input"):
            atomic_outputs(folder, ["a"], inputs=[source]).__enter__()


def test_a_file_in_place_of_the_folder_is_refused(folder):
    with pytest.raises(ValueError, match="it is a file"):
        atomic_outputs(folder / "a", ["x"]).__enter__()


def run(code, folder):
    lines = f"import os, resource, sys\nfrom itl_gym.io.atomic import *\n{code}"
    return subprocess.run([sys.executable, "-c", lines, folder], capture_output=True, text=True, timeout=120)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_past_a_size_limit_names_the_output(folder):
    code = """
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
with atomic_outputs(sys.argv[1], ["a"]) as staged, atomic_file(staged / "a") as file:
    file.write_text("x" * 1000)"""
    assert run(code, folder).stderr.endswith(f"File too large: '{folder / 'a'}'\n")
    assert contents(folder) == BEFORE


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_next_write_clears_up_after_a_killed_run_but_not_a_live_one(folder):
    run("with atomic_outputs(sys.argv[1], ['a']):\n    os.kill(os.getpid(), 9)", folder)
    (left,) = folder.glob(".itl-gym-*")
    with atomic_outputs(folder, ["a"]) as staged:
        assert not left.exists()
        (staged / "a").write_text("new")
        assert run("with atomic_file(sys.argv[1] + '/b') as file:\n    file.write_text('too')", folder).returncode == 0
    assert contents(folder) == BEFORE | {"a": "new", "b": "too"}
