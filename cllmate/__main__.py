from cllmate.cli import main

main()
