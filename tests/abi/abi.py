"""Describes the library's binary interface, one fact a line, and finds what breaks a program built against another.

    python3 tests/abi/abi.py HEADER LIBRARY >RECORD

abidw reads the symbols from the library, and the types from a probe that includes the header alone, so the description
holds what a caller sees and does not depend on how the library was built. The comparison is made here, since abidiff
allows growth only by suppressing all that has changed in a struct.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

Facts = dict[str, str]

CC = shlex.split(os.environ.get("CC", "cc"))
NOT_CONSTANTS = {"RF_API", "RF_VERSION"}


def output(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_probe(header: Path, symbols: list[str]) -> Element:
    """A pointer to each symbol gives its declared type."""
    pointers = "".join(f"__typeof__({name}) *probe_{name};\n" for name in symbols)
    with tempfile.TemporaryDirectory() as folder:
        source, probe = Path(folder, "probe.c"), Path(folder, "probe.so")
        source.write_text(pointers)
        output(*CC, "-g", "-fno-eliminate-unused-debug-types", "-shared", "-include", header, "-o", probe, source)
        return fromstring(output("abidw", "--load-all-types", probe))


def spell(types: dict[str, Element], user: Element) -> str:
    """The type of a member, parameter or the like. A qualifier follows what it qualifies."""
    node = types[user.attrib["type-id"]]
    match node.tag:
        case "pointer-type-def":
            return spell(types, node) + "*"
        case "qualified-type-def":
            return " ".join([spell(types, node), *(word for word in ("const", "volatile") if node.get(word))])
        case "array-type-def":
            return spell(types, node) + "".join(f"[{size.attrib['length']}]" for size in node)
        case "function-type":
            *parameters, result = ("..." if part.get("is-variadic") else spell(types, part) for part in node)
            return f"{result}({', '.join(parameters)})"
        case "class-decl" | "enum-decl" if not node.get("is-anonymous"):
            return f"{'enum' if node.tag == 'enum-decl' else 'struct'} {node.attrib['name']}"
        case "type-decl" | "typedef-decl":
            return node.attrib["name"]
    raise ValueError(f"the record has no form for {node.tag} {node.get('name')}")


def describe_type(types: dict[str, Element], node: Element) -> Iterator[tuple[str, str]]:
    name = node.attrib["name"]
    if node.tag == "typedef-decl":
        if (meaning := spell(types, node)) not in (f"struct {name}", f"enum {name}"):
            yield f"typedef {name}", meaning
    elif node.tag == "enum-decl":
        underlying, *enumerators = node
        yield f"enum {name}", f"{int(types[underlying.attrib['type-id']].attrib['size-in-bits']) // 8} bytes"
        for enumerator in enumerators:
            yield f"enumerator {name}.{enumerator.attrib['name']}", enumerator.attrib["value"]
    elif not node.get("is-declaration-only"):
        yield f"struct {name}", f"{int(node.attrib['size-in-bits']) // 8} bytes"
        for member in node.findall("data-member"):
            offset = int(member.attrib["layout-offset-in-bits"]) / 8
            yield f"member {name}.{member[0].attrib['name']}", f"{offset:g} {spell(types, member[0])}"


def describe(header: Path, library: Path) -> Facts:
    exports = fromstring(output("abidw", library))
    versions = {symbol.attrib["name"]: symbol.get("version") for symbol in exports.iter("elf-symbol")}
    probe = read_probe(header, list(versions))
    types = {node.attrib["id"]: node for node in probe.iterfind(".//*[@id]")}
    pointers = {node.attrib["name"]: types[node.attrib["type-id"]] for node in probe.iterfind("abi-instr/var-decl")}

    facts = {"soname": exports.attrib["soname"]}
    for name, value in sorted(re.findall(r"^#define (RF_\w+) (.*)", output(*CC, "-E", "-dM", header), re.MULTILINE)):
        if name not in NOT_CONSTANTS:
            facts[f"macro {name}"] = value
    for name, version in sorted(versions.items()):
        facts[f"function {name}@{version}"] = spell(types, pointers[f"probe_{name}"])
    for node in sorted(types.values(), key=lambda node: node.get("name", "")):
        if node.get("name", "").startswith("rf_"):
            facts.update(describe_type(types, node))
    return facts


def number(fact: str) -> float:
    """A struct's size, or a member's offset."""
    return float(fact.split()[0])


def can_grow(old: Facts, struct: str) -> bool:
    return old.get(f"member {struct}.size") == "0 size_t"


def room(old: Facts, struct: str) -> float:
    """Where new members may begin. Padding is no room, since callers need not have zeroed it."""
    return number(old.get(f"member {struct}.reserved") or old[f"struct {struct}"])


def is_growth(old: Facts, new: Facts, key: str) -> bool:
    """Whether a fact that is new, changed or gone leaves old programs working."""
    kind, _, name = key.partition(" ")
    struct, _, member = name.partition(".")
    if kind == "member" and f"struct {struct}" in old and (key not in old or member == "reserved"):
        return key not in new or number(new[key]) >= room(old, struct)
    if kind == "struct" and key in old and key in new:
        return can_grow(old, struct) and number(new[key]) > number(old[key])
    return key not in old


def breaks(old: Facts, new: Facts) -> list[str]:
    return [
        f"{key}: was {old.get(key, 'absent')}, is {new.get(key, 'absent')}"
        for key in old | new
        if old.get(key) != new.get(key) and not is_growth(old, new, key)
    ]


def read_record(text: str) -> Facts:
    return dict(line.split(": ", 1) for line in text.splitlines())


if __name__ == "__main__":
    for key, value in describe(*map(Path, sys.argv[1:])).items():
        print(f"{key}: {value}")
