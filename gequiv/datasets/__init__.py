"""From a file or a known function to arrays: read, coded, split and scaled."""
