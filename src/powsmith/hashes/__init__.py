"""Hash functions as their specifications give them, over the compiler's words."""
