"""Names, labels and encoded bytes; never pixels."""
