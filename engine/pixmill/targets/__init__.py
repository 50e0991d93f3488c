"""The kinds of target. `protocol.py` is their interface, and each kind has a module that `kinds.py` finds."""
