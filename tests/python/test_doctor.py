"""`shapejit doctor` across ranks: what it proves, and that it ends and names the ranks when they fail."""

import functools
import os
import re
import signal
import subprocess

import pytest
from test_other_machines import driver, machine  # noqa: F401


@pytest.fixture
def doctor(tool, tmp_path_factory, monkeypatch):
    """These tests share their kernels, also with the released programs if those have run the command before."""
    root = tmp_path_factory.getbasetemp()
    monkeypatch.setenv("SHAPEJIT_CACHE_DIR", str(next(root.glob("compat*/cache"), root / "doctor")))
    return functools.partial(tool, "doctor")


def test_every_operator_is_checked_over_each_transport_and_the_times_come_with_their_caveat(doctor, device):
    report = doctor("--ranks", "2", "--json")
    assert (report["ok"], report["faults"], report["auto"]["transport"]) == (True, [], "ipc")
    first, second = report["ranks"]
    shared = first["uuid"] == second["uuid"]
    has_nccl = device == "cpu" or not shared
    for name in ["ipc", "nccl"] if has_nccl else ["ipc"]:
        verdicts = {each["op"]: each for each in report["transports"][name]["operators"]}
        assert verdicts.keys() >= {"all_gather", "gather_linear", "suppress_masks", "hyena_mixer_backward"}
        assert "mask_iou" not in verdicts
        assert all(each["ok"] for each in verdicts.values())
        assert 0 < verdicts["hyena_conv"]["error"] <= verdicts["hyena_conv"]["tolerance"]
        assert min(report["all_gather"][name].values()) > 0
    assert ("nccl_alone" in report["all_gather"]) == has_nccl
    assert has_nccl or "NCCL refuses ranks that share a GPU" in report["transports"]["nccl"]["detail"]
    assert bool(report["all_gather"]["caveat"]) == shared


def test_the_table_says_why_a_transport_has_no_figures(doctor, build, tmp_path, monkeypatch):
    for name, value in {"WORLD_SIZE": "2", "RANK": "0", "NCCL_HOSTID": "near", "NCCL_SOCKET_IFNAME": "lo"}.items():
        monkeypatch.setenv(name, value)
    command = [build / "shapejit", "doctor", "--meet", tmp_path / "here"]
    with subprocess.Popen(command, env=os.environ | {"RANK": "1", "NCCL_HOSTID": "far"}):
        text = doctor("--meet", "here")
    assert re.search(r"hyena_conv_backward +not run +ok\n", text)
    assert re.search(r"NOTE: .*\n.*\n +ours over ipc +not run: ranks 0 and 1 are on different hosts\n", text)
    assert re.search(r"NCCL's own +[\d.]+ us +[\d.e-]+ GB/s\n", text)


@pytest.mark.parametrize(
    ("blow", "fault"),
    [(signal.SIGKILL, r"rank 1 died \(Killed\) while making a group"), (signal.SIGSTOP, "rank 1 did not come")],
    ids=["dead", "stuck"],
)
def test_a_rank_that_fails_on_another_host_ends_all_and_is_named(doctor, build, tmp_path, monkeypatch, blow, fault):
    compiler = tmp_path / "compiler"  # the rank's first use of it strikes the rank
    compiler.write_text(f"#!/bin/sh\nkill -{blow.value} $PPID\n")
    compiler.chmod(0o755)
    variables = {"WORLD_SIZE": "2", "RANK": "0", "SHAPEJIT_DEVICE": "emulator"}
    for name, value in (variables | {"SHAPEJIT_TIMEOUT": "2" if blow == signal.SIGSTOP else "600"}).items():
        monkeypatch.setenv(name, value)
    command = [build / "shapejit", "doctor", "--meet", tmp_path / "here"]
    far = {"RANK": "1", "SHAPEJIT_CXX": str(compiler), "SHAPEJIT_CACHE_DIR": str(tmp_path / "far")}
    with subprocess.Popen(command, env=os.environ | far) as other:
        report = doctor("--meet", "here", "--json", status=1)
    assert other.returncode == 0
    assert not report["transport"]["usable"]
    assert re.search(fault, report["faults"][0])


def test_ranks_take_the_gpus_in_turn_and_a_link_that_loses_writes_is_a_fault(doctor, machine):  # noqa: F811
    machine(13000, MOCK_LOSES_WRITES=1)
    report = doctor("--ranks", "3", "--json", status=1)
    assert [each["device"] for each in report["ranks"]] == ["cuda:0", "cuda:1", "cuda:0"]
    assert report["ranks"][0]["uuid"] == report["ranks"][2]["uuid"] != report["ranks"][1]["uuid"]
    assert re.match(r"a link loses writes.* what rank 1 writes to the memory of rank 0 is lost", report["faults"][0])
