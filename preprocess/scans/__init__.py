"""From image files to brains in template space."""
