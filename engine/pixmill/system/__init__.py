"""Everything that depends on the operating system or the machine. No other package knows which one it runs on."""
