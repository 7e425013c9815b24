"""Simulated cohorts: visit tables like ADNI's, and T1 heads to go with them."""
