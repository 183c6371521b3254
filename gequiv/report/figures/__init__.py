"""The figures: what each shows, how it is drawn, and its files."""
