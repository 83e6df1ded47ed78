from tqperf.cli.main import main

main()
