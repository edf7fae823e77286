"""ONNX Runtime's own builds send telemetry, unless this is set before it starts."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
