"""Real convolutions, each in a process of its own.

A library that is missing or of another version can abort the process that loads it. And in one
process, torch's CUDA libraries would stand in for those that ONNX Runtime cannot find.
"""

import json
import subprocess
import sys
from dataclasses import dataclass, field
from typing import Any

_MOST_SECONDS = 180
_MARK = "netc-doctor "  # libraries print too
_PRELUDE = f"""
import json, sys
device = sys.argv[1]
def tell(**facts):
    print("\\n{_MARK}" + json.dumps(facts), flush=True)
"""
# Each slides the kernel [[1, 2], [3, 4]] over 0..8 as a 3x3 image.
_RIGHT = [27, 37, 57, 67]
ONNX_RUNTIME = """
from netc_runtime.devices import open_session  # first, as it turns ONNX Runtime's telemetry off
import numpy, onnx.parser, onnxruntime
tell(version=onnxruntime.__version__, cuda=getattr(onnxruntime, "cuda_version", None))
model = onnx.parser.parse_model('''<ir_version: 10, opset_import: ["": 21]>
    probe (float[1,1,3,3] x) => (float[1,1,2,2] y)
    <float[1,1,2,2] w = {1, 2, 3, 4}> { y = Conv(x, w) }''')
session = open_session(model.SerializeToString(), device, threads=1)
x = numpy.arange(9, dtype="float32").reshape(1, 1, 3, 3)
tell(result=session.run({"x": x})["y"].ravel().tolist())
"""
TORCH = """
import torch
tell(version=torch.__version__, cuda=torch.version.cuda)
x = torch.arange(9.0, device=device).view(1, 1, 3, 3)
w = torch.arange(1.0, 5.0, device=device).view(1, 1, 2, 2).requires_grad_()
y = torch.nn.functional.conv2d(x, w)
y.sum().backward()
if device != "cpu":
    tell(gpu=torch.cuda.get_device_name(device), cudnn=torch.backends.cudnn.version())
tell(result=y.flatten().tolist())
"""


@dataclass(frozen=True)
class Outcome:
    failure: str | None  # why the convolution did not give the right result
    facts: dict[str, Any] = field(default_factory=dict)  # what was learned before that


def convolve(script: str, device: str) -> Outcome:
    # -P: a file such as torch.py in the working folder is not the library.
    command = [sys.executable, "-P", "-c", _PRELUDE + script, device]
    try:
        ended = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_MOST_SECONDS
        )
    except subprocess.TimeoutExpired:
        return Outcome(f"it gave no answer in {_MOST_SECONDS} s")
    facts: dict[str, Any] = {}
    for line in ended.stdout.splitlines():
        if line.startswith(_MARK):
            facts |= json.loads(line.removeprefix(_MARK))
    if ended.returncode:
        # An exception's message follows the traceback's last indented line.
        lines = ended.stderr.strip().splitlines() or [f"it ended with status {ended.returncode}"]
        frames = [n for n, line in enumerate(lines) if line.startswith('  File "')]
        after = [line for line in lines[frames[-1] :] if line[:1].strip()] if frames else []
        return Outcome((after or lines[-1:])[0], facts)
    wrong = f"a convolution gave {facts.get('result')}, not {_RIGHT}"
    return Outcome(None if facts.get("result") == _RIGHT else wrong, facts)
