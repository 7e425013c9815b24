"""Cohorts: their columns, checks, files, splits and people."""
