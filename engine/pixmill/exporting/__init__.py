"""`pixmill export`: writes a dataset in the formats that other programs read. Each format has a module."""
