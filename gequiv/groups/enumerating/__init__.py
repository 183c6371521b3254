"""A group's elements, its order and its subgroups, found from the generators."""
