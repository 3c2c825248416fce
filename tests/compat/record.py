"""Fills printed/ and files/ of the folder in the argument from the build, and seals it with checksums.

The keys of the JSON files in printed/ are the cases to record. A trace keeps the absolute paths of its headers, so the
service runs in SERVICE, which must not exist and is removed afterwards.
"""

import json
import os
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

from . import observe
from .release import Machine, checksums, printed

SERVICE = Path("/srv/service")


def write_deployment(machine, release):
    files, service = release / "files", machine.command_for(release / "cpp/service.cpp")
    SERVICE.mkdir()
    try:
        shutil.copytree(files / "include", SERVICE / "include")
        machine.run(service, SERVICE, SHAPEJIT_TRACE="trace.jsonl")
        machine.run("shapejit tune gather_linear R=2 B=3 H=8 K=6 --cache-dir tuner", SERVICE)
        machine.run([*service, "tune"], SERVICE, SHAPEJIT_CACHE_DIR="tuner")
        machine.run("shapejit precompile trace.jsonl --arch sm_90 -o bundle --cache-dir tuner", SERVICE)
        machine.run([*service, "find"], SERVICE, SHAPEJIT_CACHE_DIR="cache")
        shutil.copy(SERVICE / "tuner/tuning.jsonl", SERVICE / "cache")
        machine.run([*service, "changed"], SERVICE, SHAPEJIT_CACHE_DIR="changed")
        shutil.copy(SERVICE / "trace.jsonl", files)
        for name in ("bundle", "cache", "changed"):
            shutil.rmtree(files / name, ignore_errors=True)
            shutil.copytree(
                SERVICE / name, files / name, copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("lock")
            )
    finally:
        shutil.rmtree(SERVICE)


def write_pickles(files):
    import torch
    import transformers

    import shapejit
    from shapejit.integrations.transformers import patch

    torch.manual_seed(0)
    sizes = {"hidden_size": 12, "intermediate_size": 4}
    vision = {"depth": 1, "num_heads": 1, "patch_size": 1, "temporal_patch_size": 1, "out_hidden_size": 12, **sizes}
    vision |= {"fullatt_block_indexes": [0], "window_size": 4, "tokens_per_second": 2}
    text = {"vocab_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "num_key_value_heads": 1, **sizes}
    text |= {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 2, 2]}, "initializer_range": 0.3}
    text |= {"bos_token_id": 1, "eos_token_id": None, "pad_token_id": 0}
    tokens = {"image_token_id": 10, "video_token_id": 11, "vision_start_token_id": 12, "vision_end_token_id": 13}
    config = transformers.Qwen2_5_VLConfig(vision_config=vision, text_config=text, **tokens)
    model = transformers.Qwen2_5_VLForConditionalGeneration(config).eval()
    patch(model)
    (files / "patched_qwen.pickle").write_bytes(pickle.dumps(model, protocol=4))

    layer, extension = shapejit.nn.GatherLinear(2, 8, 5), shapejit.compat.linear.ModelNew()
    layer.load_state_dict({"proj.weight": torch.arange(80.0).view(5, 16), "proj.bias": torch.ones(5)})
    extension.load_state_dict({"proj.weight": torch.full((56, 128), 2.0), "proj.bias": torch.ones(56)})
    (files / "layers.pickle").write_bytes(pickle.dumps((layer, extension), protocol=4))


def write_printed(machine, release):
    (release / "printed/operators.txt").write_text(observe.operator_help(machine))
    records = {
        "schemas": observe.schemas(),
        "signatures": observe.signatures(),
        "json_keys": observe.json_keys(machine, printed(release, "json_keys"), machine.folder),
        "traces": {shape: observe.trace_of(machine, shape, machine.folder) for shape in printed(release, "traces")},
        "plans": {shape: observe.plan_names(machine, shape) for shape in printed(release, "plans")},
        "lists": {name: observe.list_contents(machine, release, name) for name in printed(release, "lists")},
    }
    for name, record in records.items():
        if isinstance(record, dict):
            text = (
                "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()) + "\n}"
            )
        else:
            text = json.dumps(record, indent=0)
        (release / "printed" / f"{name}.json").write_text(text + "\n")


def main():
    release = Path(sys.argv[1]).absolute()
    if (release / "SHA256SUMS").exists():
        sys.exit(f"{release} is sealed; copy it to a new folder without SHA256SUMS")
    with tempfile.TemporaryDirectory() as folder:
        machine = Machine(Path(folder), "emulator")
        os.environ.update(machine.variables)
        write_deployment(machine, release)
        write_pickles(release / "files")
        write_printed(machine, release)
    (release / "SHA256SUMS").write_text("\n".join(checksums(release)) + "\n")


if __name__ == "__main__":
    main()
