"""Engines, the batcher, HTTP, metrics and the web page: everything that reads bundles."""
