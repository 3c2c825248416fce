"""Files that each release wrote still open whole, and serve. python/models.py opens the pickles."""

import json
import re
import shutil
from pathlib import Path

import pytest

from . import observe
from .observe import EMULATED
from .release import printed

BUILT_IN = "gather_masks N=3 H=10 W=10 dtype=bf16"
# The service's fourth kernel, `meeting`, has the groups' protocol compiled in, and must be rebuilt if that changes.
OWN_KERNELS = {"plain", "including", "rounding"}


@pytest.fixture
def files(release, tmp_path):
    """A copy, whose folders only their owner may write to, however the checkout was made."""
    copy = shutil.copytree(release / "files", tmp_path / "files")
    for path in [copy, *copy.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    return copy


@pytest.fixture
def service(release, machine, files):
    command = machine.command_for(release / "cpp/service.cpp")
    return lambda *words, **variables: machine.run([*command, *words], files, **variables)


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def label_of(entry):
    return Path(entry).name.rpartition("-")[0]


def found_in(origin, done):
    return {line.split()[0] for line in done.stdout.splitlines() if line.split()[1] == origin}


def test_shape_lists_open_whole(release, machine):
    for name, (size, *shapes) in printed(release, "lists").items():
        size_now, *shapes_now = observe.list_contents(machine, release, name)
        assert (size_now, len(shapes_now)) == (size, len(shapes)), name
        for shape, now in zip(shapes, shapes_now, strict=True):
            assert set(shape.lower().split()) <= set(now.lower().split()), name


def test_a_trace_builds_without_its_headers_on_disk(machine, files, service):
    (files / "include").rename(files / "away")
    machine.run("shapejit precompile trace.jsonl --arch sm_90 -o new", files)
    (files / "away").rename(files / "include")
    assert found_in("bundle", service("find", SHAPEJIT_BUNDLE="new")) == {*OWN_KERNELS, "meeting"}


def test_the_service_runs_with_its_bundle_and_traces_the_same_lines(files, service):
    def comparable(trace, root):
        """A template's name is a hash, which depends on where its headers are."""
        lines = [json.loads(line.replace(root, "")) for line in trace.read_text().splitlines()]
        sources = {line["define"]: line["source"] for line in lines if "define" in line}
        for line in lines:
            line |= {key: sources[line[key]] for key in ("define", "template") if key in line}
            line["files"] = {path: text for path, text in line.get("files", {}).items() if text is not None}
        return lines

    service(SHAPEJIT_BUNDLE="bundle", SHAPEJIT_TRACE="again.jsonl")
    (include,) = (line["include_paths"][0] for line in lines_of(files / "trace.jsonl") if "include_paths" in line)
    current = comparable(files / "again.jsonl", str(files.resolve()))
    for line in comparable(files / "trace.jsonl", str(Path(include).parent)):
        assert any(line.items() <= now.items() for now in current), (line, current)


def test_cache_entries_are_sound_and_hit(machine, files, service):
    states = [entry["state"] for entry in machine.report("cache verify cache", files)["entries"]]
    assert states == ["sound"] * len(list(files.glob("cache/*/*.kernel")))
    assert found_in("disk", service("find", SHAPEJIT_CACHE_DIR="cache")) >= OWN_KERNELS


@pytest.mark.parametrize("holder", ["cache", "bundle"])
def test_tuning_records_choose_their_plans(machine, files, service, holder):
    own = files / "own"  # keeps the records out of the cache that other tests share
    own.mkdir()
    variables = EMULATED | {"SHAPEJIT_CACHE_DIR": own}
    if holder == "cache":
        shutil.copy(files / "cache/tuning.jsonl", own)
    else:
        variables["SHAPEJIT_BUNDLE"] = "bundle"
    assert service("tuned", **variables).stderr == ""
    records = [record for record in lines_of(files / holder / "tuning.jsonl") if record["op"]]
    assert len({record["op"] for record in records}) >= 6
    for record in records:
        keys = " ".join(f"{key}={value}" for key, value in record["shape"].items())
        shape = f"{record['op']} {keys} --ranks {record['ranks']}"
        named = machine.report(f"run {shape} --plan {record['winner']}", files, **EMULATED)
        shutil.copytree(machine.folder / "cache/emulator", own / "emulator", dirs_exist_ok=True)  # spares a compile
        assert machine.report(f"run {shape}", files, **variables)["plan"] == named["plan"], record


def test_users_own_kernels_in_a_bundle_hit(service):
    done = service("find", SHAPEJIT_BUNDLE="bundle", SHAPEJIT_CACHE_DIR="empty")
    assert found_in("bundle", done) >= OWN_KERNELS
    assert "meeting" in found_in("bundle", done) or "meeting" in done.stderr


def change_a_built_in_kernel(files):
    """Makes the bundle that of a release in which one kernel had other source, and returns that kernel's file."""
    (changed,) = files.glob("changed/sm_90/*.kernel")
    (original,) = (entry for entry in files.glob("bundle/sm_90/*") if label_of(entry) == label_of(changed))
    original.unlink()
    (manifest,) = lines_of(files / "bundle/bundle.json")
    (files / "bundle/bundle.json").write_text(json.dumps(manifest | {"release": "0.0.1+0123456789abcdef"}))
    return Path(shutil.copy(changed, files / "bundle/sm_90"))


def command_in(message):
    found = re.search(r"shapejit precompile [^`\n]+", message)
    assert found, message
    return found[0]


@pytest.mark.parametrize("changed", [False, True], ids=["as-released", "changed"])
def test_a_bundle_names_its_stale_kernels_and_the_command_that_rebuilds_it(machine, files, service, changed):
    def wanted():
        line = f"shapejit explain {BUILT_IN} --arch sm_90 --build --json"
        done = machine.run(line, files, SHAPEJIT_BUNDLE="bundle", SHAPEJIT_CACHE_DIR="empty")
        return [step["kernel"] for step in json.loads(done.stdout)["plans"]["sm_90"][0]["steps"]], done.stderr

    simulated = {change_a_built_in_kernel(files).name} if changed else set()
    held = {entry.name for entry in files.glob("bundle/*/*.kernel")}
    records = (files / "bundle/tuning.jsonl").read_text()
    states = {
        Path(entry["path"]).name: entry["state"]
        for entry in machine.report("cache verify bundle", files, None)["entries"]
    }
    assert {states[name] for name in held} <= {"sound", "stale"}
    outdated = {name for name, state in states.items() if state != "sound"}
    assert outdated >= simulated
    assert {name.partition("-")[0] for name in outdated} & OWN_KERNELS == set()

    verified = machine.run("shapejit cache verify bundle", files, 1 if outdated else 0)
    message = verified.stdout + verified.stderr
    assert [name for name in outdated if label_of(name) not in message] == []

    # An engine knows a stale kernel by its name and constants.
    kernels, warnings = wanted()
    missed = {label_of(kernel["path"]) for kernel in kernels if kernel["origin"] != "bundle"}
    assert outdated or not missed
    for label in missed & set(map(label_of, held)):
        assert label in warnings
        message = warnings if changed else message
    if changed:
        # Each message's command must do it alone.
        twin = shutil.copytree(files, files.with_name("twin"))
        machine.run(["sh", "-c", command_in(machine.run("shapejit cache verify bundle", twin, 1).stdout)], twin)
        machine.run("shapejit cache verify bundle", twin)
    if outdated:
        machine.run(["sh", "-c", command_in(message)], files)

    machine.run("shapejit cache verify bundle", files)
    kernels, warnings = wanted()
    assert ({kernel["origin"] for kernel in kernels}, warnings) == ({"bundle"}, "")
    assert found_in("bundle", service("find", SHAPEJIT_BUNDLE="bundle")) == {*OWN_KERNELS, "meeting"}
    assert (files / "bundle/tuning.jsonl").read_text().startswith(records)
