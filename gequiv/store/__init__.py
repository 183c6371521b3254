"""All that is on disk. Stored names are spelt out here, so a rename never changes a format."""
