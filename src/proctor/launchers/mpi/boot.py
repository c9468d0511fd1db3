"""The script that starts a supervisor, from the archive that `shipping` puts beside it.

Running the archive itself would import `runpy`, and much else with it.
"""

import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.join(os.path.dirname(sys.argv[0]), "modules.zip"))
    from proctor.launchers.mpi import supervisor

    supervisor.main()
