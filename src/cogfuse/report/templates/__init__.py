"""The markup of pages and charts. Whatever is put into it is escaped."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from cogfuse.report.tables import has_long_word


@cache
def templates() -> Environment:
    found = Environment(
        loader=PackageLoader("cogfuse.report"), autoescape=True, undefined=StrictUndefined, auto_reload=False
    )
    found.tests["long"] = has_long_word
    return found
