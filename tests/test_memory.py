import subprocess
import sys

import psutil
import pytest

from gequiv import memory
from gequiv.errors import LimitError

GIB = 2**30


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/memory.limit_in_bytes")],
)
def test_a_control_group_above_the_process_limits_it(tmp_path, monkeypatch, membership, file):
    (tmp_path / "self").write_text(f"3:cpu:/other\n{membership}\n")
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(f"{psutil.Process().memory_info().rss + GIB // 2}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "self")
    memory.require_bytes(GIB // 4, "A table", "Shrink it.")
    with pytest.raises(LimitError, match=r"A table would need about 1.0 GiB.* 0.5 GiB .*Shrink it"):
        memory.require_bytes(GIB, "A table", "Shrink it.")


@pytest.mark.parametrize(
    ("membership", "limit", "prefix"),
    [
        ("0::/job/step", "job/memory.max", ""),
        ("4:memory:/job/step", "memory/job/memory.limit_in_bytes", "total_"),
    ],
)
def test_other_tasks_count_and_cached_files_do_not(
    tmp_path, monkeypatch, membership, limit, prefix
):
    held = {"active_anon": 100, "inactive_anon": 200, "unevictable": 50}
    mebibytes = held | {"active_file": 70, "inactive_file": 80}
    lines = [f"{key} 0" for key in mebibytes if prefix]  # version 1: without the groups below
    lines += [f"{prefix}{key} {count * 2**20}" for key, count in mebibytes.items()]
    (tmp_path / "self").write_text(f"{membership}\n")
    (file := tmp_path / limit).parent.mkdir(parents=True)
    file.write_text(f"{500 * 2**20}\n")
    file.with_name("memory.stat").write_text("\n".join(lines) + "\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "self")
    assert memory.available_bytes() == 150 * 2**20


@pytest.mark.skipif(not psutil.LINUX, reason="other systems do not enforce the limit")
def test_what_is_available_under_ulimit_can_be_had_and_no_more():
    program = """
import mmap, psutil
from gequiv.memory import available_bytes
process = psutil.Process()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2**28,) * 2)
free = available_bytes()
mmap.mmap(-1, free - 2**24).close()
print("fits")
mmap.mmap(-1, free + 2**24)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "fits\n"
    assert "Cannot allocate memory" in done.stderr
