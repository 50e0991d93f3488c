"""Guesses the layout of sources.

A proposer looks at a source and writes a description of it, or records an ambiguity.
"""
