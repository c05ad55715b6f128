"""What each listed column holds, and what may be published of it."""
