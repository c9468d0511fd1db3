"""The variables that tests give to what they start."""

import os

# The tests must give the same results inside CI, a Slurm job or a GPU machine.
FOREIGN_PREFIXES = (
    "AMDGPU_", "CTEST_", "GITHUB_", "GTEST_", "HSA_", "PROCTOR_", "RCCL_", "ROCM_", "SHARD_INDEX",
    "SLURM_", "TEST_", "THEROCK_", "TOTAL_SHARDS",
)  # fmt: skip


def clean_environment(**changes):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(FOREIGN_PREFIXES) and not name.endswith("_VISIBLE_DEVICES")
    }
    # Compiling proctor anew for each call would take most of the tests' time.
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    # A crash's rerun under gdb takes a second, and would show in the ledgers.
    kept["PROCTOR_NO_STACKS"] = "1"
    # MPI's survey of the machine's devices would take half of each launch.
    kept["HWLOC_COMPONENTS"] = "-pci,-linuxio,-x86,-gl,-opencl"
    return {name: str(value) for name, value in (kept | changes).items() if value is not None}
