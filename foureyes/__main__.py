from foureyes.cli.main import main

main()
