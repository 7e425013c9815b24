"""Cohorts and plain tables as one row of features and one outcome a person. Imports no model library."""
