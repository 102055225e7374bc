from copilot_server.install.gpu import main

main()
