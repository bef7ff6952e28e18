"""Makes the installed archive: static_library.py LD NM OBJCOPY AR OUTPUT VERSION_SCRIPT ARCHIVE...

A symbol that one member of an archive takes from another must be global. So all objects become one, in which only the
version script's symbols stay global.
"""

import re
import sys
import tempfile
from pathlib import Path
from subprocess import check_call, check_output


def main() -> None:
    ld, nm, objcopy, ar, output, version_script, *archives = sys.argv[1:]
    with tempfile.TemporaryDirectory(dir=Path(output).parent) as scratch:
        merged, names = f"{scratch}/lamina.o", Path(scratch, "names")
        # In their groups, inline functions would be dropped for a user's copies, which local calls cannot reach.
        check_call([ld, "-r", "--force-group-allocation", "-o", merged, "--whole-archive", *archives])
        # g++ marks inline variables as unique, and objcopy makes only global and weak symbols local.
        unique = re.findall(r" u (\S+)$", check_output([nm, "--extern-only", merged], text=True), re.M)
        public = re.findall(r"^\s+(\w+);$", Path(version_script).read_text(), re.M)
        for option, symbols in (("--weaken-symbols", unique), ("--keep-global-symbols", public)):
            names.write_text("\n".join(symbols) + "\n")
            check_call([objcopy, f"{option}={names}", merged])
        Path(output).unlink(missing_ok=True)
        check_call([ar, "csrD", output, merged])


if __name__ == "__main__":
    main()
