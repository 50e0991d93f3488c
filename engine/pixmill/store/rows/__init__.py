"""The ways of storing pixels.

`protocol.py` is the interface, and each storage has a file and a line in `storages.py`.
"""
