"""Datasets in buckets: their layout, pushing, pulling, and reading them in place."""
