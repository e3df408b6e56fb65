"""Finds every block of code, data or output in the manual.

In Markdown a block is fenced, with one of LANGUAGES. In a man page it is a literal display or a .Dl line: C if it
begins as C does, and otherwise shell, unless the line before it is a comment such as `.\\" example: python`.

A block that the tests cannot run says why on the line before it:

    <!-- not run: it needs a store -->
    .\\" example: sh, not run: it needs a store

A program whose first line is a comment with a file's name, as in `/* train.c */`, is saved under that name for the
page's commands to use.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

LANGUAGES = {"c", "python", "sh", "json", "text"}
ESCAPES = {"e": "\\", "&": "", "-": "-", "(aq": "'", "(dq": '"', "(ga": "`", "(ha": "^", "(ti": "~"}


@dataclass
class Block:
    page: Path
    line: int  # of its first line of text
    language: str
    text: str
    excuse: str | None = None  # why it is not run

    def __post_init__(self):
        assert self.language in LANGUAGES, f"{self}: the language must be one of {sorted(LANGUAGES)}"
        assert not (self.excuse and self.language in ("c", "json")), f"{self}: C and JSON can always be checked"

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def file_name(self):
        named = re.match(r"(?:/\*|#) (\w+\.(?:c|py))(?: \*/)?\n", self.text)
        return named and named[1]


def pages(root):
    return sorted([*root.glob("*.md"), *root.glob("docs/**/*.md"), *root.glob("man/*.[1-8]")])


def blocks(page):
    lines = enumerate(page.read_text().splitlines(), 1)
    return list((_fenced if page.suffix == ".md" else _displayed)(page, lines))


def commands(script):
    """The words of each simple command."""
    script = re.sub(r"<<'(\w+)'\n.*?\n\1$", "", script, flags=re.DOTALL | re.MULTILINE)
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars="|&;")
        words.whitespace_split = True
        command = []
        for word in [*words, ";"]:
            if word.strip("|&;"):
                command.append(word)
            elif command:
                yield command
                command = []


def _until(end, lines, place):
    body = []
    for _, line in lines:
        if line.strip() == end:
            return body
        body.append(line)
    raise AssertionError(f"{place}: there is no {end} to end the block")


def _fenced(page, lines):
    before = ""
    for number, line in lines:
        if fence := re.fullmatch(r"( *)(```+|~~~+)(.*)", line):
            body = [text.removeprefix(fence[1]) + "\n" for text in _until(fence[2], lines, f"{page}:{number}")]
            excuse = re.fullmatch(r" *<!-- not run: (.+) -->", before)
            yield Block(page, number + 1, fence[3], "".join(body), excuse and excuse[1])
        else:
            indented = line.startswith(("    ", "\t")) and (not before or before.startswith(("#", "<!--")))
            assert not indented and not re.search("<pre|^>.*```", line), f"{page}:{number}: fence this block"
        before = line


def _displayed(page, lines):
    before = ""
    for number, line in lines:
        place = f"{page}:{number}"
        assert not re.match(r"\.(nf|EX|D1)\b", line), f"{place}: use .Bd -literal or .Dl"
        if line.startswith(".Dl "):
            yield _display(page, number, [line.removeprefix(".Dl ")], before)
        elif re.match(r"\.Bd .*-(literal|unfilled)", line):
            yield _display(page, number + 1, _until(".Ed", lines, place), before)
        before = line


def _display(page, number, body, before):
    def unescape(escape):
        assert escape[1] in ESCAPES, f"{page}:{number}: roff does not print {escape[0]} as it stands"
        return ESCAPES[escape[1]]

    text = "".join(re.sub(r"\\(\(..|.?)", unescape, line) + "\n" for line in body)
    if mark := re.fullmatch(r'\.\\" example: (.+?)(?:, not run: (.+))?', before):
        return Block(page, number, mark[1], text, mark[2])
    return Block(page, number, "c" if text.startswith(("#include", "/*")) else "sh", text)
