"""Turns stored results into the manual's tables and the README's chart. It needs no GPU, and no PyTorch."""
