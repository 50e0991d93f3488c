from pixmill.cli.main import main

main()
