"""Holds this tree to what past releases promised. It is a package so that its conftest has a name of its own."""
