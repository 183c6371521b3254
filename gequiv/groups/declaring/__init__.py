"""From the forms in which people give a symmetry to checked, exact generators."""
