from fairops.cli.app import main

main()
