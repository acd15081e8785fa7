import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE_DIRECTORIES = ("impl", "properties", "reference", "reports")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_wheel_contains_every_tracked_file_of_the_package(tmp_path):
    """setuptools drops data files that package-data omits. The links are left out, as in a clone on Windows."""
    paths = subprocess.check_output(
        ["git", "ls-files", "fnocheck", *PACKAGE_DIRECTORIES], cwd=ROOT, text=True
    ).splitlines()
    tracked = set(paths) - {f"fnocheck/{directory}" for directory in PACKAGE_DIRECTORIES}
    for name in (*tracked, "pyproject.toml", "README.md", "LICENSE"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True)
    (wheel,) = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {f"fnocheck/{name.removeprefix('fnocheck/')}" for name in tracked}
