import json
import subprocess
import sys

import pytest

from tests.support import ROOT, TRAIN

pytestmark = pytest.mark.packaging


def test_a_wheel_and_a_git_install_train_outside_the_checkout(tmp_path):
    def run(*command):
        return subprocess.run(
            command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "env")
    for source in next(tmp_path.glob("*.whl")), f"git+{ROOT.as_uri()}":
        run("env/bin/pip", "install", "--quiet", source)
        assert (
            json.loads(run("env/bin/hogwild", "train", TRAIN, "-o", "model", "--json"))["gap"]
            <= 1e-3
        )
        assert next(tmp_path.glob("env/lib/*/site-packages/hogwild/py.typed"))
        run("env/bin/pip", "uninstall", "--quiet", "--yes", "hogwild")
