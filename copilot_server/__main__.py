from copilot_server.cli.main import main

main()
