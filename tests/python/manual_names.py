"""Checks, without running it, that what an example names exists."""

import ast
import functools
import inspect
import itertools
import pkgutil
import re
import subprocess

from conftest import ROOT
from manual_blocks import commands

TOOLS = "ringfeed", "loaderbench"
IN_TREE = re.compile(r"(\./)?(bootstrap$|(\.ci|bench|docs|examples|include|loaders|man|python|src|tests)/[\w./-]*$)")


@functools.cache
def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def check_flags(words, usage, program):
    for word in words[: words.index("--")] if "--" in words else words:
        if flag := re.match(r"\[?(--[a-z][a-z0-9-]*)", word):
            assert re.search(rf"{flag[1]}(?![\w-])", usage), f"{program} has no {flag[1]}"


def check_tool(words, build, options):
    tool, command, *rest = words
    assert re.search(rf"^ +{command} ", output_of(build / tool, "--help"), re.MULTILINE), f"{tool} has no {command}"
    check_flags(rest, output_of(build / tool, command, "--help"), f"{tool} {command}")
    for flag, value in itertools.pairwise(rest):
        assert flag != "-o" or value.partition("=")[0] in options, f"no format has the option {value}"


def check_shell(script, build, options):
    assert subprocess.run(["bash", "-n"], input=script, text=True, check=False).returncode == 0, "bash refuses it"
    for words in commands(script):
        if words[0] in TOOLS:
            check_tool(words, build, options)
            continue
        for at, word in enumerate(words):
            if word.startswith("TESTS="):  # a program, which may not have been built
                name = word.removeprefix("TESTS=")
                assert name in (build / "Makefile").read_text().replace("$(EXEEXT)", "").split(), f"no test is {name}"
            elif IN_TREE.match(word):
                assert (ROOT / word).exists(), f"there is no {word}"
                if word.endswith(".py"):
                    check_flags(words[at:], (ROOT / word).read_text(), word)
        if words[0] == "./bootstrap":
            assert f"\n  {words[1]} " in output_of(ROOT / "bootstrap", "--help"), f"bootstrap has no {words[1]}"


def resolve(name):
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError) as error:
        raise AssertionError(f"there is no {name}") from error


def check_python(text, options):
    tree = ast.parse(text)
    imported = {"ringfeed": "ringfeed"}
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "ringfeed":
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    for name in imported.values():
        resolve(name)

    def ours(node):
        name = re.fullmatch(r"(\w+)((?:\.\w+)*)", ast.unparse(node))
        return resolve(imported[name[1]] + name[2]) if name and name[1] in imported else None

    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            ours(node)
        elif isinstance(node, ast.Call) and (function := ours(node.func)):
            given = {keyword.arg for keyword in node.keywords if keyword.arg}
            parameters = inspect.signature(function).parameters
            if "options" in parameters:
                assert given <= options | parameters.keys(), f"no format has the options {given - options}"
            elif not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
                assert given <= parameters.keys(), f"{ast.unparse(node.func)} has no {given - parameters.keys()}"
