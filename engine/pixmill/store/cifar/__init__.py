"""CIFAR batch files."""
