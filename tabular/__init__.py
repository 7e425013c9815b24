"""Forecasters of visit tables. They know of extra tokens, not of images."""
