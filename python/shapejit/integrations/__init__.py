"""Adapters that put shapejit's operators into other libraries. Each is imported by name."""
