"""`pixmill augment`: writes a dataset that also holds augmented copies of its train rows."""
