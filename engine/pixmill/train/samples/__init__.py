"""What loaders read: the `Samples` protocol, and a file for each kind of data that satisfies it."""
