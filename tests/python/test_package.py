"""The manual's examples, the command, the stubs and the docstrings."""

import inspect
import re
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest

import growler

CHECKOUT = Path(__file__).parents[2]
PAGES = [
    it
    for it in [CHECKOUT / "README.md", *CHECKOUT.glob("docs/*.md")]
    if "```python" in it.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page):
    Path("march.csv").write_text("id;order_ts;total\n9;2026-03-20T10:00Z;5,50\n")
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    exec(compile("\n".join(blocks), page.name, "exec"), {})
    assert growler.open("orders").count() > 0


def test_the_command_is_installed(table):
    def run(*words, stdin=""):
        command = [Path(sys.executable).with_name("growler"), *words]
        return subprocess.run(command, input=stdin, capture_output=True, text=True)

    assert run("append", "t", "-", stdin="id\n5\n").returncode == 0
    assert run("scan", "t", "--count").stdout == "5\n"
    assert [run("scan", "absent").returncode, run("scan").returncode] == [1, 2]
    assert run("--version").stdout == f"growler {growler.__version__}\n"


def test_it_needs_no_other_package():
    assert requires("growler-iceberg") is None
    script = """import sys, growler
assert growler.create("t", [{"id": 1}]).scan().save("a.csv") == 1
assert not {"numpy", "pandas", "polars", "pyarrow"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_stubs_match_the_module():
    subprocess.run(
        [
            sys.executable,
            "-m",
            "mypy.stubtest",
            "growler._native",
            "--mypy-config-file",
            CHECKOUT / "pyproject.toml",
        ],
        check=True,
    )


def test_everything_public_has_a_docstring():
    public = [getattr(growler, name) for name in growler.__all__]
    members = [
        it
        for each in public
        if inspect.isclass(each)
        for name, it in vars(each).items()
        if name[0] != "_"
    ]
    documented = [it for it in public + members if callable(it) or isinstance(it, property)]
    assert [it for it in documented if not it.__doc__] == []
