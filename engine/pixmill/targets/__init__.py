"""What a row is labelled with. `protocol.py` is the contract, and each kind has a file that `kinds.py` finds."""
