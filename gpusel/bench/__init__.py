"""Measuring gpusel and its peers on made-up data."""
