from callrouter.service.cli import main

main()
