"""Every setting, declared once.

To add one, write a `setting(...)` field in recipe.py or source_options.py if it changes a dataset's bytes, or else
in options.py. `cli.flags.with_flags` turns a list of settings into flags, and `with_keywords` into Python keywords.
"""
