"""The stages, one file each, and what those that call a Python function share."""
