"""The data that loaders read: the `Samples` protocol, and a module for each kind of data that implements it."""
