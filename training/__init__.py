"""Data sets, recipes, the loop, evaluation and export: everything that writes bundles."""

import os

# huggingface_hub reads this on its first import, which may come through timm.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
