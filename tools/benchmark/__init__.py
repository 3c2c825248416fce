"""Measures every figure in the manual, and writes its tables and the README's chart."""
