from rollbook.backend.cli.main import main

main()
