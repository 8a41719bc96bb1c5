"""The kernels' cache, in real processes on a copy of the decorator's module."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dmfg_rllib.kernels import compiling

ROOT = Path(__file__).parents[1]
FILES = {
    "__init__.py": "",
    "base.py": "BASE = 10",
    "deep/__init__.py": "",
    "deep/sizes.py": "from dmfg_rllib import base\nSIZE = 2 * base.BASE",
    "callee.py": (
        "from dmfg_rllib.kernels.compiling import kernel\n@kernel()\ndef one():\n    return 1"
    ),
    "caller.py": (
        "from dmfg_rllib.callee import one\n"
        "from dmfg_rllib.kernels.compiling import kernel\n"
        "from dmfg_rllib.deep.sizes import (\n    SIZE,\n)\n"
        "@kernel(nogil=True)\ndef total():\n    return SIZE + one()"
    ),
    "unrelated.py": "",
}
PROGRAM = "from dmfg_rllib.caller import total; print(total(), len(total.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "site" / "dmfg_rllib"
    (package / "deep").mkdir(parents=True)
    (package / "kernels").mkdir()
    shutil.copy(compiling.__file__, package / "kernels")
    for name, text in FILES.items():
        (package / name).write_text(text)
    return package


def run(package, **variables):
    """The kernel's value, and whether it came from the cache."""
    environment = {"HOME": package.parents[1] / "home", **variables}
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", PROGRAM], cwd=package.parent, env=environment, timeout=120
    )
    value, hits = map(int, printed.split())
    return value, bool(hits)


def make_unwritable(*folders):
    """A file in the place of a folder stops root too, which permissions do not."""
    for folder in folders:
        folder.touch()


def test_a_kernel_is_compiled_anew_when_anything_that_it_imports_changes(package):
    assert run(package) == (21, False)
    (package / "unrelated.py").write_text("CHANGED = True")
    assert run(package) == (21, True)
    (package / "callee.py").write_text(FILES["callee.py"].replace("return 1", "return 2"))
    assert run(package) == (22, False)
    (package / "base.py").write_text("BASE = 20")
    assert run(package) == (42, False)


def test_a_read_only_install_caches_at_home_or_else_runs_without_a_cache(package, tmp_path):
    make_unwritable(package / "__pycache__", tmp_path / "no-home")
    assert run(package, HOME=tmp_path / "no-home", TMPDIR=tmp_path) == (21, False)
    assert not list(tmp_path.rglob("*.nbi"))
    assert [run(package), run(package)] == [(21, False), (21, True)]

    (tmp_path / "home" / ".cache").chmod(0o777)
    assert run(package) == (21, False)


def test_numba_cache_dir_is_used_but_no_folder_that_others_can_write(package, tmp_path):
    chosen = tmp_path / "chosen"
    run(package, NUMBA_CACHE_DIR=chosen)
    [folder] = {file.parent for file in tmp_path.rglob("*.nbi")}
    assert folder.is_relative_to(chosen)
    assert folder.stat().st_mode & 0o777 == 0o700

    make_unwritable(package / "__pycache__", tmp_path / "home")
    assert run(package, NUMBA_CACHE_DIR=chosen) == (21, True)
    folder.chmod(0o770)
    assert run(package, NUMBA_CACHE_DIR=chosen) == (21, False)
    if os.geteuid() == 0:
        folder.chmod(0o700)
        os.chown(folder, 12345, 12345)
        assert run(package, NUMBA_CACHE_DIR=chosen) == (21, False)


def test_no_source_file_uses_numbas_own_cache():
    sources = [*ROOT.glob("dmfg_rllib/**/*.py"), *ROOT.glob("experiments/**/*.py")]
    assert [file for file in sources if re.search(r"\bcache\s*=\s*True", file.read_text())] == []
