from worktop.tools.cli import main

main()
