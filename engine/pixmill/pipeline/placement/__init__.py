"""The place stage, which decides from metadata alone which images are kept, and in which split."""
