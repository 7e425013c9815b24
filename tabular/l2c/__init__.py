"""The longitudinal-to-cross-sectional (L2C) transformation, and the four models built on it."""
