import sys

from beamprof._cli.main import main

sys.exit(main())
