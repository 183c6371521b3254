"""Means and variances over orbits of features, which leave padding out."""
