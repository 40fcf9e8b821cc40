"""`python -m tailwise`."""

from tailwise.cli import main

main()
