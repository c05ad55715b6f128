"""CSV files, edge lists and JSON Lines.

Spark's own CSV reader drops extra fields, binds headers by position and reads on past an unclosed quote, each without
a word. So Spark only delivers a file's lines, and the executors split them here.
"""
