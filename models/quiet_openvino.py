"""OpenVINO without its usage reports. Import it from here and nowhere else."""

import sys

# OpenVINO reports on import unless this package is missing, and then uses a silent stub.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402, TID251

# Make no other. Each swaps in a signal stack, and freeing two out of order crashes the next signal.
core = openvino.Core()

__all__ = ["core", "openvino"]
