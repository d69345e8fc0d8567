"""Which rows may give to a gap: clusters, their groups of donors, and the search within a group."""
