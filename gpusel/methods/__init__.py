"""The methods that score and pick genes, and their registry."""
