"""`python -m lexmill`"""

from .cli import main

main(prog_name="lexmill")
