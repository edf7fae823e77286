from netc.commands import main

main()
