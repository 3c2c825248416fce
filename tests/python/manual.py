"""The manual's code blocks, links and headings, read from its Markdown."""

import doctest
import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("SHAPEJIT_TEST_BUILD", ROOT / "build")).absolute()
PAGES = ["README.md", "CONTRIBUTING.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


@dataclass
class Block:
    page: str
    line: int  # of its first line of code
    language: str  # empty for an indented block
    text: str
    output: str = ""  # the `text` block that follows it in its section

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file_name(self):
        """A block that starts with a comment such as `// scale.cu` is that file."""
        named = re.match(r"(?://|#) (\w+\.\w+)\n", self.text)
        return named and named[1]

    @property
    def promised_output(self):
        """The comments on the lines that print, then the block of output."""
        comments = re.findall(r"^ *(?:print\(|std::cout <<).*  (?:#|//) (.*\n)", self.text, re.MULTILINE)
        return "".join(comments) + self.output


@functools.cache
def tokens_of(page):
    return MarkdownIt("commonmark").enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks_of(page):
    found, example = [], None
    for token in tokens_of(page):
        if token.type == "heading_open":
            example = None
        elif token.type in ("fence", "code_block"):
            if token.info == "text" and example:
                example.output, example = token.content, None
            else:
                found.append(Block(page, token.map[0] + 1 + (token.type == "fence"), token.info, token.content))
                example = found[-1] if token.info in ("python", "cpp", "sh") else None
    return found


def blocks(language):
    return [block for page in PAGES for block in blocks_of(page) if block.language == language]


def spans_of(page):
    return [span for token in tokens_of(page) for span in token.children or []]


def links_of(page):
    return [
        span.attrs.get("href") or span.attrs["src"] for span in spans_of(page) if span.type in ("link_open", "image")
    ]


def code_spans_of(page):
    return [span.content for span in spans_of(page) if span.type == "code_inline"]


def anchors_of(page):
    """As GitHub makes them from the headings."""
    tokens = tokens_of(page)
    titles = [tokens[index + 1].content for index, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def write_files(page, folder):
    for block in blocks_of(page):
        if block.file_name:
            (folder / block.file_name).write_text(block.text, encoding="utf-8")


def assert_output(got, promised):
    """In the manual, `...` stands for any text, and lines may be wrapped."""
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    assert doctest.OutputChecker().check_output(promised, got, flags), f"promised:\n{promised}\nprinted:\n{got}"
