"""Parsers for tables as people save them, and the matching of their cells to images."""
