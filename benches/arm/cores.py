"""The cores that are estimated.

None is in-order: llvm-mca takes far too long over the kernels that the peers tuned for those.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Core:
    name: str
    # The CPU that qemu plays, and the one whose timings llvm-mca uses.
    emulated: str
    timings: str
    # Its part number in `/proc/cpuinfo`, by which the peers choose their kernels.
    part: int
    # The start of the names of our recipes for it.
    back_end: str

    @property
    def cpuinfo(self) -> str:
        """The lines of `/proc/cpuinfo` for one such core, after its number."""
        fields = {"implementer": "0x41", "architecture": 8, "variant": "0x0"}
        fields |= {"part": hex(self.part), "revision": 0}
        return "".join(f"CPU {name}\t: {value}\n" for name, value in fields.items())


A72 = Core("Cortex-A72", "cortex-a72", "cortex-a72", 0xD08, "aarch64")
# LLVM times an A76 as it does an A57. The Neoverse N1 has the A76's pipelines, and its own timings.
A76 = Core("Cortex-A76", "cortex-a76", "neoverse-n1", 0xD0B, "aarch64_dotprod")
# The Neoverse N2 is the A710's twin. Phones leave its SVE off.
A710 = Core("Cortex-A710", "max,sve=off,sme=off,pauth=off", "neoverse-n2", 0xD47, "aarch64_i8mm")
