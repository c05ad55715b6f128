"""What analysts would conclude from the release, beside what they would from the input."""
