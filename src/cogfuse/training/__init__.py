"""The one Accelerate loop that trains every network."""
