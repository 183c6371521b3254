"""The HTML page, and the template that lays it out."""
