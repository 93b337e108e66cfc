"""`python -m augkit`, for where the `augkit` script is not on the path."""

from augkit._run.cli import main

raise SystemExit(main())
