import sys

from pgmdep.cli.main import main

sys.exit(main())
