"""Translates the transforms of torchvision and timm into operations. It imports neither library by itself."""
