"""pip installs the package into a bare environment, and the README's example runs there.

A release build takes many minutes. So these builds take the dev profile and the target folder of $GEMSBOK, where
cargo must find every crate compiled: rustc is not let run, and so the other checks' binary cannot change.
"""

import ast
import filecmp
import os
import re
import shlex
import sys
import tarfile
from pathlib import Path

import pytest
from conftest import GEMSBOK, ROOT

RUSTC_WRAPPER = """#!/bin/sh
case "$*" in *--emit=*)
  echo "$CARGO_PKG_NAME is not compiled, or lacks a file; run 'cargo test --no-run' first" >&2 && exit 1
esac
exec "$@"
"""
# Cargo takes a file that is newer than its build for a changed one.
POST_CHECKOUT = f"""#!{sys.executable}
import filecmp, os, shutil, subprocess
for name in subprocess.check_output(["git", "ls-files", "-z"], text=True).split("\\0")[:-1]:
    if filecmp.cmp(original := os.path.join({str(ROOT)!r}, name), name, shallow=False):
        shutil.copystat(original, name)
"""


@pytest.fixture
def building(site):
    """The environment of a build."""
    for name, script in [("rustc-wrapper", RUSTC_WRAPPER), ("post-checkout", POST_CHECKOUT)]:
        (site.folder / name).write_text(script)
        (site.folder / name).chmod(0o755)
    before = os.stat(GEMSBOK)
    yield os.environ | {
        "CARGO_TARGET_DIR": str(Path(GEMSBOK).parents[1]),
        "RUSTC_WRAPPER": str(site.folder / "rustc-wrapper"),
        "MATURIN_PEP517_ARGS": "--profile dev --compression-method stored",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "core.hooksPath",
        "GIT_CONFIG_VALUE_0": str(site.folder),
    }
    after = os.stat(GEMSBOK)
    assert (after.st_size, after.st_mtime_ns) == (before.st_size, before.st_mtime_ns)


def install_and_run_the_example(site, source, environment):
    venv = site.folder / "a bare venv"
    site.shell([sys.executable, "-m", "venv", "--without-pip", venv])
    site.shell([sys.executable, "-m", "pip", "--python", venv, "install", "--no-cache-dir", source], env=environment)
    assert filecmp.cmp(venv / "bin/gemsbok", GEMSBOK, shallow=False)
    (packages,) = venv.glob("lib/python*/site-packages")
    assert {it.name for it in packages.iterdir() if not it.suffix} == {"gemsbok", "urllib3"}
    assert (packages / "gemsbok/py.typed").exists()

    (example,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())
    (site.folder / "example.py").write_text(example)
    # The environment is not activated, and there is no PATH.
    output = site.shell([venv / "bin/python", "example.py"], env={"TMPDIR": str(site.folder)})
    assert len(set(ast.literal_eval(output.splitlines()[0]))) == 10
    assert not list(site.folder.glob("gemsbok-*"))


def test_the_wheel_runs_the_readmes_example(site, building):
    site.shell([sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "wheels", ROOT], env=building)
    (wheel,) = (site.folder / "wheels").iterdir()
    install_and_run_the_example(site, wheel, None)


def test_an_install_from_a_git_url_runs_the_readmes_example(site, building):
    # A commit of the files as they are now, since $GEMSBOK was built from those.
    repository = site.folder / "gemsbok.git"
    git = [
        "git",
        f"--git-dir={repository}",
        f"--work-tree={ROOT}",
        "-c",
        "user.name=ci",
        "-c",
        "user.email=ci@localhost",
    ]
    site.shell(["git", "init", "--bare", repository])
    site.shell([*git, "add", "--all", ROOT])
    site.shell([*git, "commit", "--no-gpg-sign", "--message", "Snapshot"])
    install_and_run_the_example(site, f"git+{repository.as_uri()}", building)


def test_the_source_distribution_holds_all_that_a_build_reads(site, building):
    site.shell(["sh", "-c", 'cd "$0" && maturin sdist --out "$1"', ROOT, site.folder])
    (archive,) = site.folder.glob("*.tar.gz")
    with tarfile.open(archive) as files:
        files.extractall(site.folder / "sdist", filter="data")
    (source,) = (site.folder / "sdist").iterdir()
    for file in (ROOT / "python").rglob("*"):
        assert file.is_dir() or file.suffix == ".pyc" or (source / file.relative_to(ROOT)).exists()
    # Its files are dated long ago, so cargo asks for rustc only if a crate lacks one of its own.
    site.shell([sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", source], env=building)
    # Cargo looks for a file outside its crate where it first read it.
    read = [Path(name).resolve() for name in shlex.split(Path(f"{GEMSBOK}.d").read_text())[1:]]
    assert any(file.suffix == ".conf" for file in read)
    for file in read:
        workspace = next(folder for folder in file.parents if (folder / "Cargo.lock").exists())
        assert (source / file.relative_to(workspace)).exists(), file
