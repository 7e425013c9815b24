"""What every model shares: its contract, its inputs, its saved form and how it is put to the test."""
