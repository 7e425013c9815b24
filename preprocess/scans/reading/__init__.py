"""Finding scans and reading them, whatever their format."""
