"""Whole runs, searches, studies and jobs."""
