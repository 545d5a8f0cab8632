"""Preparing the values, and the statistics by class and batch that methods read."""
