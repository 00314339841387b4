"""`python -m powsmith` is the `powsmith` command."""

from powsmith.cli import main

main()
