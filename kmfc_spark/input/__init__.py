"""Files and tables in, checked DataFrames out."""
