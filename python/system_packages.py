"""Usage: python system_packages.py OUT.json BINARY...

Writes the Debian package of each shared library that these need, as far as dpkg knows them.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path


def output_of(*command: str) -> str:
    # dpkg-query fails if any library is from elsewhere, and still lists the others.
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def packages_for(binaries: list[str]) -> dict[str, str]:
    if not shutil.which("dpkg-query"):
        return {}
    headers = output_of("objdump", "--private-headers", *binaries)
    libraries = set(re.findall(r"NEEDED +(\S+)", headers))
    owners = output_of("dpkg-query", "--search", *(f"*/lib/*/{name}" for name in libraries))
    return {name: package for package, name in re.findall(r"(?m)^([^: ]+)\S*: .*/(.+)$", owners)}


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(packages_for(sys.argv[2:]), indent=0, sort_keys=True))
