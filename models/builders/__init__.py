"""One module for each kind of catalogue entry. Its imports decide when that entry is rebuilt."""
