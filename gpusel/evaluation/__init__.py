"""Measuring how well picked genes classify held-out samples."""
