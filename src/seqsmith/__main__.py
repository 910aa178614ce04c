"""`python -m seqsmith` is the `seqsmith` command."""

from seqsmith.cli import main

if __name__ == "__main__":
    main()
