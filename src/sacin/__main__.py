from sacin.cli import main

raise SystemExit(main())
