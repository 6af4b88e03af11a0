"""Data sets, recipes, the loop, evaluation and export: everything that writes bundles."""

import os

# huggingface_hub and ONNX Runtime read these on their first import, which may be another package's.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
