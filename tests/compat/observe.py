"""What a build prints for machines, in the form that printed/ keeps. The emulator makes it the same everywhere."""

import importlib
import inspect
import json
import re

EMULATED = {"SHAPEJIT_DEVICE": "emulator"}
MODULES = ["", ".nn", ".ops", ".compat", ".integrations.transformers"]
MODULES += [f".compat.{name}" for name in ("hyena", "linear", "qwen_vl", "sam3")]


def schemas():
    import torch

    importlib.import_module("shapejit.ops")
    found = (schema for schema in torch._C._jit_get_all_schemas() if re.match("shapejit::[a-z]", schema.name))
    return sorted(map(str, found))


def signatures():
    """Each public name's parameters, as [name, kind, default]. Only functions have any."""

    def parameters_of(value):
        if not inspect.isfunction(value):
            return []
        return [
            [each.name, each.kind.name, None if each.default is each.empty else repr(each.default)]
            for each in inspect.signature(value).parameters.values()
        ]

    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"shapejit{suffix}")
        for name in getattr(module, "__all__", ["solution"]):
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = parameters_of(value)
            for base in reversed(value.__mro__) if inspect.isclass(value) else ():
                for member in vars(base) if base.__module__.startswith("shapejit") else ():
                    if member in ("__init__", "__call__") or not member.startswith("_"):
                        held = getattr(value, member)
                        found[f"{module.__name__}.{name}.{member}"] = parameters_of(getattr(held, "__func__", held))
    found.pop("shapejit.Kernel.__init__", None)  # only shapejit.compile makes one
    return found


def operator_help(machine):
    return machine.run("shapejit run --help", machine.folder).stdout.partition("Operators and their keys:\n")[2]


def outline(value, path=""):
    """The path and the type of every value in a JSON document."""
    if isinstance(value, dict):
        return {line for key, member in value.items() for line in outline(member, f"{path}.{key}")}
    if isinstance(value, list):
        return {f"{path}: array"}.union(*(outline(member, f"{path}[]") for member in value))
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


def json_keys(machine, lines, folder):
    """The commands run in order, in one folder."""
    (folder / "group.jsonl").write_text('{"op": "group", "ranks": 1}')
    (folder / "untunable.jsonl").write_text('{"op": "rope_index", "B": 1, "S": 8, "tables": "host"}')
    return {line: sorted(outline(machine.report(line, folder, **EMULATED))) for line in lines}


def trace_of(machine, shape, folder):
    """A lone rank's call is traced whether or not its kernels exist, so nothing is compiled for it."""
    trace = folder / "trace.jsonl"
    trace.unlink(missing_ok=True)
    jit = "blocking" if "--ranks" in shape else "off"
    machine.run(f"shapejit run {shape}", folder, None, SHAPEJIT_TRACE=trace, SHAPEJIT_JIT=jit, **EMULATED)
    return [json.loads(line) for line in trace.read_text().splitlines()]


def plan_names(machine, shape):
    found = machine.report(f"explain {shape} --arch emulator,sm_80,sm_86,sm_90,sm_100", machine.folder)["plans"]
    return {arch: " ".join(plan["name"] for plan in plans) for arch, plans in found.items()}


def list_contents(machine, release, name):
    command = machine.command_for(release / "cpp/lists.cpp")
    return machine.run([*command, release / "files" / name], machine.folder).stdout.splitlines()
