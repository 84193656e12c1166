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
