"""What one release owes to the last."""
