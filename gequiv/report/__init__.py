"""Tables, fits, figures and the HTML page, from a run directory's files alone."""
