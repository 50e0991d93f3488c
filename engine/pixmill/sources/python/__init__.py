"""Datasets and iterables of the calling program, as sources."""
