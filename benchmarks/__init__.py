"""Timings and accuracy, measured as users meet them. Each module is a command."""
