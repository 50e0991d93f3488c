"""The on-disk contract: manifest, npy files, CIFAR batches, checksums and `Dataset`."""
