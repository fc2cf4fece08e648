from figpoint_workers.cli import main

main()
