"""Calling the `shapejit` command on the PATH."""

import json
import os
import subprocess

LINEAR = "gather_linear R=2 B=3 H=8 K=5"


def call(line, status=0, stdin="", **variables):
    environment = {name: value for name, value in (os.environ | variables).items() if value is not None}
    done = subprocess.run(["shapejit", *line.split()], input=stdin, env=environment, capture_output=True, text=True)
    assert done.returncode == status, (line, done.returncode, done.stdout, done.stderr)
    return done


def report(line, status=0, stdin="", **variables):
    return json.loads(call(f"{line} --json", status, stdin, **variables).stdout)
