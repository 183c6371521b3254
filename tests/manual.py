"""Follow a page of the manual in the current folder, as its reader would: `manual.py PAGE`.

Python and `sh` blocks run in order, and a block under `<!-- file: NAME -->` is saved instead.
`bash` blocks are left out, since they install, take long, or need hardware.
"""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"(?:<!-- file: (\S+) -->\n)?^```(\w+)\n(.*?)^```", re.S | re.M)


def in_a_shell(line):
    return subprocess.run(line, shell=True).returncode


def follow(page, run_command=in_a_shell):
    namespace = {"__name__": "__main__"}
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            Path(name).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "sh":
            for line in filter(str.strip, text.replace("\\\n", " ").splitlines()):
                stated = re.search(r"# exits with status (\d+)", line)
                assert run_command(line) == (int(stated[1]) if stated else 0), line


if __name__ == "__main__":
    follow(Path(sys.argv[1]))
