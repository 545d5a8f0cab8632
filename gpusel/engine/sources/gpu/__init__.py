"""Sending a matrix from the host to one or several GPUs."""
