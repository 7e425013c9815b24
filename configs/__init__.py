"""Packaged YAML recipes and study mappings."""
