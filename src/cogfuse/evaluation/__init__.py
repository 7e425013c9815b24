"""Protocols and statistical tests that judge forecasters."""
