"""Parsers for the annotation formats of boxes and outlines."""
