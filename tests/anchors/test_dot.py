"""Each CPU gets the right dot instruction, and every one that can run here gives exact results."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding

from distrep.anchors.dot import DOT, DOTS, TARGET, fastest_dot, target_features

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"


@pytest.mark.parametrize(
    ("triple", "cpu", "flags", "expected"),
    [
        (X86, "znver4", "+avx,+avx2,+avx512f,+avx512bw,+avx512vnni,-avxvnni", "avx512-vnni"),
        (X86, "alderlake", "+avx,+avx2,-avx512f,+avxvnni", "avx-vnni"),
        (X86, "skylake-avx512", "+avx,+avx2,+avx512f,+avx512bw,-avx512vnni", "avx512"),
        (X86, "znver4", "+avx,+avx2,-avx512f,+avx512bw,+avx512vnni", "avx2"),
        (X86, "sandybridge", "+avx,-avx2", "portable"),
        (X86, "generic", "", "portable"),
        (ARM, "neoverse-n1", "+neon", "neon-dotprod"),
        (ARM, "neoverse-n1", "+neon,-dotprod", "neon"),
        (ARM, "cortex-a72", "+neon", "neon"),
        ("arm64-apple-darwin", "apple-m1", "", "neon-dotprod"),
    ],
)
def test_the_instruction_suits_the_cpu(triple, cpu, flags, expected):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    assert fastest_dot(target_features(triple, cpu, flags)).name == expected


@pytest.mark.slow
@pytest.mark.parametrize("dot", [dot for dot in DOTS if dot is not DOT], ids=lambda dot: dot.name)
def test_other_instructions_are_exact(dot):
    if not dot.features <= target_features(*TARGET):
        pytest.skip(f"this CPU cannot run {dot.name}")
    flags = ",".join(f"+{feature}" for feature in sorted(dot.features))
    if fastest_dot(target_features(TARGET[0], "generic", flags)) is not dot:
        pytest.skip(f"this architecture never uses {dot.name}")
    tests = Path(__file__).with_name("test_exact.py")
    script = (
        f"import pytest; from distrep.anchors.dot import DOT; assert DOT.name == {dot.name!r};"
        f"raise SystemExit(pytest.main(['-q', '-k', 'integers', {str(tests)!r}]))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": flags}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
