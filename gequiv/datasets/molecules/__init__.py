"""Geometries of one molecule as rows: their distances, their group and their forces."""
