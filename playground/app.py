"""Starts the page of `cllmate demo`, with the same arguments. As a Hugging Face Space it reads CLLMATE_MODEL."""

import sys

from cllmate.cli import main

if __name__ == "__main__":
    main(["demo", *sys.argv[1:]])
