from dogvane.cli import main

main()
