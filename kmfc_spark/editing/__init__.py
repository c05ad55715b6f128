"""The papers' edits of real edges."""
