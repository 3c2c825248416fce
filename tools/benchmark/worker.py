"""The process of one section. It prepares, says so, and measures once it is told that the machine is its own."""

import importlib
import os
import sys
import traceback
import warnings
from multiprocessing.connection import Connection

from benchmark.results import Row
from benchmark.sections import Job, Request, reason_of


def serve(request: Request, runner: Connection) -> None:
    """Sends ("ready", GPU, software), a ("row", name, row) for each, and ("done",); or ("failed", reason)."""
    os.setpgid(0, 0)  # so that the runner can end this process and its children together
    warnings.simplefilter("ignore")
    try:
        section = importlib.import_module(f"benchmark.sections.{request.section}")
        import torch

        if not torch.cuda.is_available():
            runner.send(("failed", "PyTorch finds no GPU"))
            return
        request.folder.mkdir()
        torch.manual_seed(0)
        jobs: dict[str, Job] = section.prepare(request)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        software = {"CUDA": str(torch.version.cuda), "PyTorch": str(torch.__version__).partition("+")[0]}
        runner.send(("ready", torch.cuda.get_device_name(), software))
    except Exception as error:
        traceback.print_exc()
        runner.send(("failed", reason_of(error)))
        return
    runner.recv()
    for name, job in jobs.items():
        runner.send(("row", name, _attempt(job)))
    runner.send(("done",))


def _attempt(job: Job) -> Row:
    try:
        return job()
    except Exception as error:
        traceback.print_exc()
        return {"failure": reason_of(error)}
    finally:
        sys.stdout.flush()
