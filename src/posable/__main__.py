from posable.cli.app import main

main()
