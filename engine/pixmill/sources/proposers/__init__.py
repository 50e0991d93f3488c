"""All guessing about sources. A proposer looks at a source and writes a description of it, or raises a doubt."""
