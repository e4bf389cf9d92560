from hogwild.cli import main

main()
