"""What users install and read."""

import os
import re
import subprocess
import sys
import zipfile

import pytest
from support import REPOSITORY, write_pictures


def test_the_wheel_holds_the_page_and_the_model_and_runs_offline(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=REPOSITORY, check=True
    )
    (wheel,) = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    installed, source = (root / "posable/web/static" for root in (tmp_path / "site", REPOSITORY / "src"))
    assert {file.name for file in installed.iterdir()} == {file.name for file in source.iterdir()}
    program = """
import posable
model = posable.load()
print(posable.__file__, posable.Editor(model, photo=posable.Editor(model).image, crop=(0, 0, 256, 256)).image.mode)
"""
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert output.split() == [str(tmp_path / "site/posable/__init__.py"), "RGB"]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/animation.md", "docs/tutorial.md"])
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / page).read_text("utf-8"), re.DOTALL)
    write_pictures(tmp_path / "my-pictures", 4)
    write_pictures(tmp_path / "my-photos", 1)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})
    assert (tmp_path / "cat.png").is_file()
