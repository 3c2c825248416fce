"""What each release printed for machines is still printed. Later releases may add to it."""

import re

from . import observe
from .release import printed

# The help lists these keys' values, but their defaults are the convention's.
FROM_CONVENTION = {"clock", "image_frames", "by_token_type", "split_videos", "resume_after_side", "unpadded_delta"}


def test_schemas(release):
    assert set(printed(release, "schemas")) - set(observe.schemas()) == set()


def test_python_signatures(release):
    current = observe.signatures()
    for name, parameters in printed(release, "signatures").items():
        assert name in current
        now = {key: (place, kind, default) for place, (key, kind, default) in enumerate(current[name])}
        for place, (key, kind, default) in enumerate(parameters):
            assert key in now, name
            assert default in (None, now[key][2]), (name, key)
            assert kind == "KEYWORD_ONLY" or now[key][:2] == (place, kind), (name, key)
        added = now.keys() - {key for key, _, _ in parameters}
        assert [key for key in added if now[key][2] is None and not now[key][1].startswith("VAR")] == [], name


def keys_in(text):
    """By operator and key: whether it is optional, and the values that are listed, the default first."""
    found, keys = {}, {}
    for line in text.splitlines():
        if start := re.match(r"\s*(Any operator|[a-z_0-9]+)(?:\s|:|$)", line):
            keys = found.setdefault(start[1], {})
        for bracket, key, values in re.findall(r"(\[?)([\w.]+)=([^\s\]]*)", line):
            keys[key] = bool(bracket), [value for value in values.split("|") if value not in ("", "...")]
    return found


def test_keys_and_defaults_in_the_help(release, machine):
    released = keys_in((release / "printed/operators.txt").read_text())
    current = keys_in(observe.operator_help(machine))
    assert len(released) > 6
    for op, keys in released.items():
        assert keys.keys() <= current[op].keys(), op
        for key, (optional, values) in current[op].items():
            was_optional, had = keys.get(key, (True, []))
            assert optional or not was_optional, (op, key)
            assert set(had) <= set(values), (op, key)
            assert not had or key in FROM_CONVENTION or values[0] == had[0], (op, key)


def test_omitting_a_key_equals_giving_its_default(release, machine, tmp_path):
    def result_of(shape, output):
        done = machine.report(f"run {shape} --output {output}=result.npy", tmp_path)
        return sorted(kernel["key"] for kernel in done["kernels"]), (tmp_path / "result.npy").read_bytes()

    for line in (release / "printed/defaults.txt").read_text().splitlines():
        shape, defaults, output = line.split(" | ")
        omitted = result_of(shape, output)
        for given in [*defaults.split(), defaults]:
            assert result_of(f"{shape} {given}", output) == omitted, (shape, given)


def test_json_keys(release, machine, tmp_path):
    released = printed(release, "json_keys")
    current = observe.json_keys(machine, released, tmp_path)
    for line, keys in released.items():
        assert set(keys) - set(current[line]) == set(), line


def test_trace_lines(release, machine, tmp_path):
    for shape, lines in printed(release, "traces").items():
        current = observe.trace_of(machine, shape, tmp_path)
        assert lines
        for line in lines:
            assert any(line.items() <= now.items() for now in current), (shape, line, current)


def test_every_plan_name_resolves(release, machine, tmp_path):
    for shape, archs in printed(release, "plans").items():
        for plan in {plan for names in archs.values() for plan in names.split()}:
            having = [arch for arch, names in archs.items() if plan in names.split()]
            found = machine.report(f"explain {shape} --plan {plan} --arch {','.join(having)}", tmp_path)["plans"]
            assert [len(found[arch]) for arch in having] == [1] * len(having), (shape, plan)
