from hotset.cli import main

main()
