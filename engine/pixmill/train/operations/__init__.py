"""Operations: augmentations as values, each of which draws its part of every sample's program of steps."""
