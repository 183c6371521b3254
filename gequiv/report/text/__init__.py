"""The sentences and tables that the page and the printed summary share."""
