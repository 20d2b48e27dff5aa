from trainite.cli import main

main()
