"""Goes on the PYTHONPATH of the command's Python workers, which then run sitecustomize.py as they start."""
