"""Reads the calling program's Python datasets and iterables as sources."""
