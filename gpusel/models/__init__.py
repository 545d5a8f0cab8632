"""Classifiers on picked genes: training them, storing them and applying them to new samples."""
