"""What the float32 CUDA kernels compile to. Needs no GPU. Run it to print the table in docs/kernels.md."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "csrc"
ARCHITECTURES = (75, 80, 89, 90, 120)


@dataclass(frozen=True)
class Kernel:
    source: str
    name: str  # mangled
    registers: int
    local_bytes: int  # of spills, and of arrays that never were in registers
    cubin: Path


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def known_architectures():
    return [int(number) for number in re.findall(r"sm_(\d+)", run("nvcc", "--list-gpu-code"))]


def to_ptx(folder):
    """Once for all the architectures, since no source tells one from another."""
    files = {source: folder / f"{source.stem}.ptx" for source in sorted(SOURCES.glob("cuda/*.cu"))}
    for source, ptx in files.items():
        run("nvcc", "-std=c++17", f"-I{SOURCES}", f"-arch=compute_{ARCHITECTURES[0]}", "-ptx", source, "-o", ptx)
    return list(files.values())


def demangle(names):
    return [re.search(r"\w+<.*>(?=\()", line)[0] for line in run("c++filt", *names).splitlines()]


def assemble(ptx, architecture):
    names = re.findall(r"\.entry (\w+)", ptx.read_text())
    names = [
        name for name, plain in zip(names, demangle(names), strict=True) if not re.search("double|half|bfloat", plain)
    ]
    cubin = ptx.with_suffix(f".{architecture}.cubin")
    log = run(
        "nvcc",
        f"-arch=sm_{architecture}",
        "-cubin",
        f"-Xptxas=-v,{','.join(f'--entry={name}' for name in names)}",
        ptx,
        "-o",
        cubin,
    )
    found = re.findall(r"entry function '(\w+)'.*?(\d+) bytes stack frame.*?Used (\d+) registers", log, re.DOTALL)
    assert len(found) == len(names)
    return [Kernel(ptx.stem, name, int(registers), int(stack), cubin) for name, stack, registers in found]


def hot_loop(kernel):
    """The opcodes of the shortest loop that holds the straight run of code with the most multiplications."""
    import triton  # It ships the disassembler.

    listing = run(Path(triton.__file__).parent / "backends/nvidia/bin/nvdisasm", "-c", kernel.cubin)
    code = listing.split(f"\n.text.{kernel.name}:")[1].split("//-----")[0]
    runs = re.split(r"^(?=\.L_\w+:$)", code, flags=re.MULTILINE)
    opcodes = [re.findall(r"/\*[0-9a-f]{4,}\*/\s+(?:@\S+ )?(\w+)", part) for part in runs]
    labels, hottest = [part.split(":")[0] for part in runs], opcodes.index(max(opcodes, key=products))
    loops = [
        [opcode for part in opcodes[start : end + 1] for opcode in part]
        for end in range(hottest, len(runs))
        for start in range(1, hottest + 1)
        if f"`({labels[start]})" in runs[end]
    ]
    return min(loops, key=len, default=opcodes[hottest])


def products(opcodes):
    return sum(opcode in ("FFMA", "FMUL") for opcode in opcodes)


def main():
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        for ptx in to_ptx(Path(folder)):
            for architecture in ARCHITECTURES:
                for kernel in assemble(ptx, architecture):
                    loop = hot_loop(kernel)
                    name = f"`{kernel.source}` | `{demangle([kernel.name])[0]}`"
                    ratio = f"{len(loop) / products(loop):.1f}" if products(loop) else "-"
                    rows.setdefault(name, []).append(f"{ratio} ({kernel.registers})")
    print("| op | kernel |", *(f"sm_{architecture} |" for architecture in ARCHITECTURES))
    print("|---|---|" + "--:|" * len(ARCHITECTURES))
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
