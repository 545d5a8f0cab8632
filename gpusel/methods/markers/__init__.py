"""From class statistics to scores, and from scores to genes."""
