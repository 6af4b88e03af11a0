import sys

from riceleaf.cli import main

sys.exit(main())
