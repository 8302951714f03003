"""Run `python -m sacin`."""

from sacin.cli import main

raise SystemExit(main())
