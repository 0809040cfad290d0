"""Readers and writers of users' files."""
