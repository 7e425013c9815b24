"""BIDS datasets and Clinica's CAPS folders."""
