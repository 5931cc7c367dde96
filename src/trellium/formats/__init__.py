"""File formats that several fields share."""
