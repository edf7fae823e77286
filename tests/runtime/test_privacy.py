import os
import subprocess
import sys

import netc
from tests.support import SPECS


def test_onnx_runtime_keeps_no_telemetry(tmp_path):
    """With it on, ONNX Runtime stores a device's identifier and its events under the home."""
    model = netc.build(SPECS / "xor.yaml", tmp_path / "xor").models[0]
    (home := tmp_path / "home").mkdir()
    code = f"import netc_runtime; netc_runtime.load({str(model)!r}, 'cpu').predict([0, 1])"
    variables = {"HOME": str(home), "XDG_CACHE_HOME": str(home), "PATH": os.environ["PATH"]}
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
    assert list(home.iterdir()) == []
