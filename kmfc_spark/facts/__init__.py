"""All that the drawing may know: nothing here rests on fewer than k people."""
