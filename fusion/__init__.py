"""Scan tokens, trajectory groups and the forecaster that joins them to ProFuse."""
