"""Effect sizes between all pairs of classes, and their summaries."""
