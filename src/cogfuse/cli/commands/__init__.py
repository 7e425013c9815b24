"""The options of each command, by topic."""
