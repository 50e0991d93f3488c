"""Parses tags, values and captions from table cells."""
