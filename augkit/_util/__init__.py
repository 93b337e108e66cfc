"""Plumbing: files, keys, checks, text tables, and the export to torchvision."""
