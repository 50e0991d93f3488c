"""Drawing images with their targets. It takes plain arrays and fields, and knows nothing of how they are stored."""
