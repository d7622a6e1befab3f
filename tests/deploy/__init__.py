"""Checks that are too heavy for CI. docs/deploying.md says how to run them."""
