"""What the make targets run: the installer, and the builds of the notebooks and the book."""
