"""Parsers for tables as people save them, and the rule by which a cell names an image."""
