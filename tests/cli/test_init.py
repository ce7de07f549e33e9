import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
RUN_WITHOUT = """
import runpy, sys
sys.modules.update(dict.fromkeys(sys.argv.pop().split()))
runpy.run_path("main.py", run_name="__main__")
"""


def modules_of_extras():
    wanted = {
        re.match(r"[\w-]+", line)[0]
        for extra in PROJECT["optional-dependencies"].values()
        for line in extra
    }
    return [
        module
        for module, homes in packages_distributions().items()
        if wanted & {home.lower().replace("_", "-") for home in homes}
    ]


def test_the_project_runs_with_no_extra_and_passes_its_suite_and_lint(toolrail, monkeypatch):
    made = toolrail("init", "my shop/desk")
    assert "cd 'my shop/desk'\n  python main.py" in made.output
    monkeypatch.chdir("my shop/desk")
    command = [sys.executable, "-W", "error", "-c", RUN_WITHOUT, " ".join(modules_of_extras())]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    assert re.findall(r'refund: ("refunded 40"|Error \(duplicate\))', ran.stdout) == [
        '"refunded 40"',
        "Error (duplicate)",
    ]
    assert "2 of 2 cases passed" in toolrail("eval", "suite.yaml", "--tools", "tools.py").output
    assert '"findings": []' in toolrail("lint", "tools.py", "--json").output


def test_the_default_folder_is_the_current_one(toolrail, folder):
    assert " cd " not in toolrail("init").output
    assert {path.name for path in folder.iterdir()} == {"tools.py", "main.py", "suite.yaml"}


@pytest.mark.parametrize("name", ["tools.py", "suite.yaml"])
def test_nothing_is_written_if_a_file_exists(toolrail, folder, name):
    (folder / name).write_text("mine")
    refused = toolrail("init")
    assert (refused.exit_code, f"{name} exists" in refused.output) == (1, True)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {name: "mine"}


def test_a_folder_that_cannot_be_made_is_named(toolrail, folder):
    (folder / "notes").write_text("mine")
    refused = toolrail("init", "notes/desk")
    assert (refused.exit_code, "notes/desk" in refused.output) == (1, True)
