"""Operations: augmentations as immutable values.

Each draws random parameters and emits steps for the kernels to run.
"""
