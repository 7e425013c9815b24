"""How well baseline tables and scans predict a person's trajectory group."""
