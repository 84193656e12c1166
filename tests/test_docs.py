"""Every example, and every snippet and link of the manual, works."""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path
from unittest import mock

import pytest

from itl_gym.cli import main

ROOT = Path(__file__).parents[1]
PAGES = sorted(page for folder in ("", "docs", "envs", "agents") for page in (ROOT / folder).glob("*.md"))
BLOCK = re.compile(r"^```(python|bash)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.relative_to(ROOT).as_posix())


@each([page for page in PAGES if BLOCK.search(page.read_text("utf-8"))])
def test_the_snippets_of_a_page_run_in_order(path, tmp_path, monkeypatch):
    """Blocks marked `console` are left out: they install the project, need a cluster or take minutes."""
    for folder in ("envs", "agents"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    names = {}
    with mock.patch.dict(os.environ):
        for language, code in BLOCK.findall(path.read_text("utf-8")):
            if language == "python":
                exec(compile(code, path.name, "exec"), names)
                continue
            for line in code.replace("\\\n", " ").splitlines():
                command, *arguments = shlex.split(line, comments=True)
                with pytest.raises(SystemExit) as stop:
                    main(arguments)
                assert (command, stop.value.code) == ("itl-gym", 0)


@each(PAGES)
def test_the_links_of_a_page_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


@each(sorted((ROOT / "examples").glob("*.py")))
def test_an_example_runs(path, capsys):
    runpy.run_path(str(path))
    assert re.search(r"\d", capsys.readouterr().out)
