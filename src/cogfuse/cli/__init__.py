"""The command line. Each command imports its workflow when it runs, so that help is instant."""

from cogfuse.cli.app import main

__all__ = ["main"]
