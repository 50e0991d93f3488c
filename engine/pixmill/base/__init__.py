"""Helpers that every package shares. Nothing here knows about datasets, sources or the operating system."""
