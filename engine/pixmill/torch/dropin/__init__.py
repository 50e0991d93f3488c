"""`DataLoader`: takes the place of PyTorch's, and runs the datasets and transforms that it knows natively."""
