"""Classifying samples by their picked genes, and measuring how well that works."""
