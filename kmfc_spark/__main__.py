from kmfc_spark.cli.main import main

raise SystemExit(main())
