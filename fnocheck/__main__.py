import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first on sys.path, where an unrelated signal.py would replace Python's.
    # It moves to the end until a subject is imported, unless fnocheck itself was imported from it.
    if sys.path[0] == os.getcwd() != os.path.dirname(os.path.dirname(__file__)):
        sys.path.append(sys.path.pop(0))

    from .cli import main

    main(prog_name="fnocheck")
