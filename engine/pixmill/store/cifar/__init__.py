"""Reading and writing CIFAR batch files."""
