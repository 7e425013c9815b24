"""What every other layer shares: cohorts, settings, saved models, errors. No torch."""
