"""Serving from several processes: workers speak HTTP and decode, and their host runs the models."""
