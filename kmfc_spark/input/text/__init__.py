"""CSV files, edge lists and JSON Lines.

Spark's CSV reader drops extra fields and binds headers by position, and both it and Arrow's read on past an unclosed
quote without a word. So Spark only delivers a file's lines, and the executors split them with a strict reader.
"""
