"""The book: the executed notebooks and the docstrings, as a site that needs no network."""
