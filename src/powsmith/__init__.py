"""powsmith: proof of work, written once in Python and compiled for every device."""

__version__ = "0.1.0"
